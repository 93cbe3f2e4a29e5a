"""Drop single ops of a generated program, which its recipe cannot do where one step writes several."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bufferize.testing.generator import Program
from bufferize.testing.generator.types import listed
from ir_bridge.execute import CannotRun
from ir_bridge.execute.reader import read_module
from ir_bridge.ir.errors import BufferizeError

_MAIN = re.compile(r"func\.func @main\((.*)\) -> \(.*\) \{\n((?s:.*))  return (.*) : (.*)\n\}\n\Z")
_STATEMENT = re.compile(r"^  (?=%|\w+\.|return\b)", re.MULTILINE)  # Other lines at this depth go on with an op.
_DEFINED = re.compile(r"((?:%\w+(?:, )?)+) = |")
_BLOCK = re.compile(r"^(?=( *)(\S.*)\{\n(?:\1\^.*\n)?((?:\1  .*\n)+))", re.MULTILINE)
_BINDER = re.compile(r"(?:%\w+(?:, )?)+ = |\^\w+\(.*|scf\.(?:forall|parallel) \(.*?\)")
_NAME = re.compile(r"%\w+")
_SCALAR_BODIES = ("linalg.", "tensor.pad", "tensor.generate")
_TERMINATORS = ("yield", "return", "condition", "in_parallel", "br", "cond_br")


def _split(text: str) -> list[str]:
    """At the commas outside all brackets."""
    parts, depth = [""], 0
    for piece in re.split(r"(->|[<>(){}]|, )", text):
        depth += (piece in ("<", "(", "{")) - (piece in (">", ")", "}"))
        if piece == ", " and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return list(filter(None, parts))


def _defined(statement: str) -> list[str]:
    return _NAME.findall(found[1] or "") if (found := _DEFINED.match(statement)) else []


def smaller(program: Program) -> Iterator[Program]:
    lifted = []
    for body in _inner_blocks(program.text):
        with suppress(BufferizeError, CannotRun):  # Not every block can stand alone.
            lifted += _lifted(program, body)
    yield from sorted((one for one in lifted if one.ops < program.ops), key=lambda one: one.ops)
    yield from _pruned(program)


def _inner_blocks(text: str) -> Iterator[str]:
    """The bodies of loops, branches and callees, indented as that of @main."""
    for found in _BLOCK.finditer(text):
        if not found[2].startswith("func.func @main("):
            yield re.sub(rf"(?m)^{found[1]}", "", found[3])


def _lifted(program: Program, body: str) -> list[Program]:
    """With this block as @main. What it takes from outside becomes an argument, and a counter is 0."""
    statements = _STATEMENT.split(body)[1:]
    statements = [one for one in statements if one.split()[0].rpartition(".")[2] not in _TERMINATORS]
    text = "".join(f"  {statement}" for statement in statements)
    made = [name for statement in statements for name in _defined(statement) if name in program.types]
    names = _NAME.findall(text)
    bound = {name for found in _BINDER.findall(text) for name in _NAME.findall(found)}
    parameters: dict[str, str | None] = {}
    for name in (name for name in dict.fromkeys(names) if name not in bound):
        if constant := re.search(rf"{name} = arith\.constant .*\n", program.text):
            text = f"  {constant[0]}{text}"
        elif kind := program.types.get(name):
            parameters[f"{name}: {kind}"] = kind.given_shape
        else:
            parameters[f"{name}: {'i1' if name.startswith('%p') else 'index'}"] = "0"
    if not (results := [name for name in made if names.count(name) == 1] or made[-1:]):
        return []
    types = listed(program.types[name] for name in results)
    main = f"func.func @main({listed(parameters)}) -> ({types}) {{\n{text}  return {listed(results)} : {types}\n}}\n"
    text = _with_symbols(program.text.rpartition("func.func @main(")[0], main)
    inputs = {number: given for number, given in enumerate(parameters.values()) if given is not None}
    lifted = replace(program, text=text, inputs=inputs, ops=_count_ops(text))
    lifted.arguments()  # It raises unless the block is defined on them.
    return [lifted]


def _pruned(program: Program) -> Iterator[Program]:
    """Without one result, or one op of @main. Its results become arguments, and its operands may be returned."""
    found = _MAIN.search(program.text)
    assert found is not None
    parameters = {_NAME.findall(p)[0]: (p, program.inputs.get(n)) for n, p in enumerate(_split(found[1]))}
    statements, results = _STATEMENT.split(found[2])[1:], list(zip(_split(found[3]), _split(found[4]), strict=True))

    def assembled(statements: list[str], results: list[tuple[str, str]], lost: list[str]) -> Program:
        used = set(_NAME.findall("".join(statements))).union(name for name, _ in results)
        new = {name: (f"{name}: {program.types[name]}", program.types[name].given_shape) for name in lost}
        kept = [entry for name, entry in (parameters | new).items() if name in used]
        names, types = map(listed, zip(*results, strict=True))
        lines = "".join(f"  {statement}" for statement in [*statements, f"return {names} : {types}\n"])
        main = f"func.func @main({listed(text for text, _ in kept)}) -> ({types}) {{\n{lines}}}\n"
        text = _with_symbols(program.text[: found.start()], main)
        inputs = {number: given for number, (_, given) in enumerate(kept) if given is not None}
        return replace(program, text=text, inputs=inputs, ops=_count_ops(text))

    for position in reversed(range(len(statements))):
        others, defined = statements[:position] + statements[position + 1 :], _defined(statements[position])
        used, returned = set(_NAME.findall("".join(others))), {name for name, _ in results}
        lost = [name for name in defined if name in used]
        if not program.types.keys() >= set(lost):
            continue
        kept = [result for result in results if result[0] not in defined]
        made = {name for other in others for name in _defined(other)} & program.types.keys() - returned
        operands = [(n, str(program.types[n])) for n in dict.fromkeys(_NAME.findall(statements[position])) if n in made]
        for some in dict.fromkeys([tuple(kept), (*kept, *operands)]):
            yield from [assembled(others, list(some), lost)] if some else []
    for position in range(len(results)) if len(results) > 1 else ():
        yield assembled(statements, results[:position] + results[position + 1 :], [])


def _with_symbols(others: str, main: str) -> str:
    """Of the other functions and the globals, those that are still used."""
    symbols = {re.findall(r"@\w+", text)[0]: text for text in re.split(r"(?m)^(?=\w+\.)", others)[1:]}
    needed = re.findall(r"@\w+", main)
    for name in needed:
        needed += [inner for inner in re.findall(r"@\w+", symbols.get(name, "")) if inner not in needed]
    return "".join([*(text for name, text in symbols.items() if name in needed), main])


def _count_ops(text: str) -> int:
    count, pending = 0, [function.op for function in read_module(text).functions.values()]
    while pending:
        op = pending.pop()
        is_scalar_constant = op.name == "arith.constant" and op.types[0].kind not in ("tensor", "vector")
        count += not (op.name == "func.func" or op.name.partition(".")[2] in _TERMINATORS or is_scalar_constant)
        if not op.name.startswith(_SCALAR_BODIES):
            pending += [inner for region in op.regions for block in region for inner in block.ops]
    return count
