"""`scf`, `cf` and `func`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ir_bridge.c.code import (
    SIZE,
    Atoms,
    Code,
    Unit,
    Unsupported,
    external_name,
    literal,
    number,
    refusals,
    write,
    writes,
)
from ir_bridge.c.kinds import Scalar, buffer, parts, scalar, variables
from ir_bridge.c.scalars import compared, fits, integral
from ir_bridge.emit.header import SCALARS
from ir_bridge.ir.attributes import integers, segments, string
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX, MemRefType, Type
from ir_bridge.mlir.read import SIGNATURE


def _joins(c: Code, values: Sequence[Value], starts: Sequence[Value] = ()) -> list[Atoms]:
    made = [variables(c, value.type) for value in values]
    if starts:
        c.assign(_flat(made), c.atoms(starts))
    return made


def _flat(values: Sequence[Atoms]) -> Atoms:
    return [atom for atoms in values for atom in atoms]


def _fixed(c: Code, joins: Sequence[Atoms]) -> list[Atoms]:
    """What the variables hold now."""
    return [[c.let(c.types[atom], atom) if atom in c.types else atom for atom in atoms] for atoms in joins]


def _run(c: Code, block: Block, results: Sequence[Atoms]) -> None:
    write(c, block.ops[:-1])
    c.assign(_flat(results), c.atoms(block.terminator.operands))


@contextmanager
def _counting(c: Code, one: Scalar, start: str, stop: str, step: str, predicate: str = "slt") -> Iterator[str]:
    first, last, stride = c.range(start), c.range(stop), number(step)
    if first and last and stride and predicate == "slt" and fits(range(first[0], last[-1] + stride)) and fits(first):
        with c.loop(stop, start, stride) as counter:
            c.ranges[counter] = range(first[0], last[-1], stride if len(first) == 1 else 1)
            yield counter
        return
    counter = c.variable(one.held, start)
    with c.block(f"while ({compared(predicate, one, counter, stop)})"):
        yield counter
        c.assign([counter], [integral(c, "addi", one, counter, step)])


@writes("scf.for")
def _for(c: Code, op: Op) -> list[Atoms]:
    carried, predicate = _joins(c, op.results, op.operands[3:]), "ult" if "unsignedCmp" in op.attributes else "slt"
    start, stop, step = c.atoms(op.operands[:3])
    with _counting(c, scalar(c, op.operands[0].type), start, stop, step, predicate) as counter:
        c.bind(op.body.arguments, [[counter], *carried])
        _run(c, op.body, carried)
    return carried


@writes("scf.parallel")
def _parallel(c: Code, op: Op) -> list[Atoms]:
    *limits, inits = segments(op)
    totals, reduce = _joins(c, op.results, inits), op.body.terminator
    with ExitStack() as loops:
        for argument, start, stop, step in zip(op.body.arguments, *map(c.atoms, limits), strict=True):
            c.values[argument] = [loops.enter_context(_counting(c, scalar(c, INDEX), start, stop, step))]
        write(c, op.body.ops[:-1])
        for total, term, block in zip(totals, reduce.operands, reduce.blocks, strict=True):
            c.bind(block.arguments, [total, c[term]])
            _run(c, block, [total])
    return totals


@writes("scf.while")
def _while(c: Code, op: Op) -> list[Atoms]:
    (before,), (after,) = op.regions
    carried, results = _joins(c, before.arguments, op.operands), _joins(c, op.results)
    with c.block("for (;;)"):
        c.bind(before.arguments, carried)
        write(c, before.ops[:-1])
        condition, *passed = c.atoms(before.terminator.operands)
        c.assign(_flat(results), passed)
        c.say(f"if (!{condition}) break;")
        c.bind(after.arguments, results)
        _run(c, after, carried)
    return results


@writes("scf.if", "scf.index_switch")
def _branch(c: Code, op: Op) -> list[Atoms]:
    results, (chooser,) = _joins(c, op.results), c[op.operands[0]]
    if op.name == "scf.if":
        arms = list(zip((f"if ({chooser})", "else"), op.regions, strict=True))
    else:
        tests = [
            f"{'else ' * bool(n)}if ({chooser} == {literal(case)})" for n, case in enumerate(integers(op, "cases"))
        ]
        arms = [*zip(tests, op.regions[1:], strict=True), ("else" * bool(tests), op.regions[0])]
    for head, region in arms:
        for block in region:
            with c.block(head):
                _run(c, block, results)
    return results


@writes("scf.execute_region", "memref.alloca_scope")
def _region(c: Code, op: Op) -> list[Atoms]:
    """Blocks are written after those that dominate them, so that C declares each variable before its uses."""
    results, (entry, *others) = _joins(c, op.results), op.regions[0]
    if not others:
        _run(c, entry, results)
        return results
    order, end = [entry], c.name("", "end")
    for block in order:
        order += [successor for successor in dict.fromkeys(block.terminator.successors) if successor not in order]
    joins = {block: (c.name("", "block"), _joins(c, block.arguments)) for block in order[1:]}
    for block in order:
        if block is not entry:
            c.say(f"{joins[block][0]}:;")
            c.bind(block.arguments, _fixed(c, joins[block][1]))
        write(c, block.ops[:-1])
        for test, successor, passed in _exits(c, block.terminator):
            label, targets = joins[successor] if successor else (end, results)
            with c.block(test):
                c.assign(_flat(targets), c.atoms(passed))
                c.say(f"goto {label};")
    if not all(block.terminator.successors for block in order):
        c.say(f"{end}:;")
    return results


def _exits(c: Code, op: Op) -> list[tuple[str, Block | None, list[Value]]]:
    """In the order of their tests."""
    if len(op.successors) < 2 and op.name != "cf.switch":
        return [("", next(iter(op.successors), None), op.operands)]
    (chooser,), first, rest = segments(op)
    if op.name == "cf.cond_br":
        return [(f"if ({c[chooser][0]})", op.successors[0], first), ("", op.successors[1], rest)]
    passed, one = iter(rest), scalar(c, chooser.type)
    cases = zip(integers(op, "case_values"), op.successors[1:], strict=True)
    tests = [(f"if ({c[chooser][0]} == {one.literal(n)})", to, [next(passed) for _ in to.arguments]) for n, to in cases]
    return [*tests, ("", op.successors[0], first)]


@writes("async.execute")
def _task(c: Code, op: Op) -> list[Atoms]:
    """It runs at once, so all that it waits for is done. A token has no atoms."""
    c.bind(op.body.arguments, [c[value] for value in segments(op)[1]])
    write(c, op.body.ops[:-1])
    return [[], *(c[value] for value in op.body.terminator.operands)]


@writes("async.await")
def _await(c: Code, op: Op) -> list[Atoms]:
    return [c[op.operands[0]] for _ in op.results]


@writes("llvm.intr.trap")
def _trap(c: Code, op: Op) -> None:
    c.say("bz_trap();")


def function_name(unit: Unit, symbol: str) -> str:
    """It takes the atoms that its arguments' types do not fix, then pointers to those of its results."""
    if symbol in unit.names:
        return unit.names[symbol]
    unit.names[symbol] = name = f"bz_function{len(unit.names)}"
    c, op = Code(unit), unit.symbols[symbol]
    with refusals(unit, op):
        inputs, results = op.attributes[SIGNATURE]
        arguments = [[p if number(p) is not None else c.parameter(p) for p in parts(c, kind)] for kind in inputs]
        returned = [part for kind in results for part in parts(c, kind)]
        pointers = {n: c.parameter(f"{part} *") for n, part in enumerate(returned) if number(part) is None}
        unit.prototypes[name] = f"static {c.signature(name)};"
        c.bind(op.body.arguments, arguments)
        atoms = _flat(_region(c, Op("", results=[*map(Value, results)], regions=op.regions)) or ())
        for position, pointer in pointers.items():
            c.say(f"*{pointer} = {atoms[position]};")
    unit.definitions[name] = c.text(f"static {c.signature(name)}")
    return name


def call(c: Code, symbol: str, arguments: Sequence[Atoms]) -> list[Atoms]:
    function = c.unit.symbols[symbol]
    inputs, outputs = function.attributes[SIGNATURE]
    if not function.blocks:
        return _call_external(c, function, arguments)
    kinds = [part for kind in inputs for part in parts(c, kind)]
    passed = [atom for atom, kind in zip(_flat(arguments), kinds, strict=True) if number(kind) is None]
    results = [variables(c, kind) for kind in outputs]
    passed += [f"&{atom}" for atom in _flat(results) if atom in c.types]
    c.say(f"{function_name(c.unit, symbol)}({', '.join(passed)});")
    return results


@writes("func.call")
def _call(c: Code, op: Op) -> list[Atoms]:
    return call(c, string(op, "callee"), [c[value] for value in op.operands])


def _call_external(c: Code, function: Op, arguments: Sequence[Atoms]) -> list[Atoms]:
    """As MLIR's lowering to LLVM calls it, so that the same C code defines it for both."""
    name, (inputs, outputs) = external_name(string(function, "sym_name")), function.attributes[SIGNATURE]
    index, passed = f"int{c.unit.index_bits}_t", list[tuple[str, str]]()
    takes_descriptors = "llvm.emit_c_interface" in function.attributes
    for kind, atoms in zip(inputs, arguments, strict=True):
        if not isinstance(kind, MemRefType):
            passed.append((_by_value(kind, index), atoms[0]))
            continue
        pointer, *numbers = buffer(atoms).atoms
        if takes_descriptors:
            members = f"void *allocated, *aligned; {index} numbers[{len(numbers)}];"
            c.say(
                f"struct {{ {members} }} {(own := c.name(SIZE))} = {{{pointer}, {pointer}, {{{', '.join(numbers)}}}}};"
            )
            passed.append(("void *", f"&{own}"))
        else:
            passed += [("void *", pointer)] * 2 + [(index, atom) for atom in numbers]
    if len(outputs) > 1:
        raise Unsupported(f"the external function '{name}' has several results")
    name = "_mlir_ciface_" * takes_descriptors + name
    returned = _by_value(outputs[0], index) if outputs else "void"
    c.unit.definitions[name] = f"{returned} ({name})({', '.join(kind for kind, _ in passed) or 'void'});"
    expression = f"({name})({', '.join(f'({kind}){atom}' for kind, atom in passed)})"
    if not outputs:
        c.say(f"{expression};")
        return []
    one = scalar(c, outputs[0])
    return [[c.variable(one.held, expression if one.is_float else one.wrapped(expression))]]


def _by_value(kind: Type, index: str) -> str:
    if kind.text not in (*SCALARS, "index"):
        raise Unsupported(f"C cannot pass or return {kind.text} by value")
    return SCALARS.get(kind.text, index)
