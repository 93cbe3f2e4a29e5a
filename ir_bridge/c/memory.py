"""The `memref` ops that are left once MLIR has spelled views as offsets and strides."""

from math import prod

from ir_bridge.c.code import POINTER, SIZE, Atoms, Code, Unsupported, literal, number, plus, times, writes
from ir_bridge.c.kinds import Buffer, address, buffer, element_size, load, parts, store
from ir_bridge.ir.attributes import mixed, segments
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import MemRefType, OtherType


def memref_type(value: Value) -> MemRefType:
    assert isinstance(value.type, MemRefType)
    return value.type


def size(c: Code, expression: str) -> str:
    """An atom of the processor's width."""
    if number(expression) is not None or c.types.get(expression) == SIZE:
        return expression
    return c.let(SIZE, f"({SIZE})({expression})")


def byte_offset(c: Code, memref: Value, position: Atoms) -> str:
    whole, width = buffer(c[memref]), str(element_size(memref_type(memref).element))
    steps = (times(size(c, at), stride, width) for at, stride in zip(position, whole.strides, strict=True))
    return plus(times(whole.offset, width), *steps)


def dense(c: Code, pointer: str, sizes: Atoms, offset: str = "0") -> Atoms:
    return Buffer(pointer, offset, sizes, [size(c, times(*sizes[axis + 1 :])) for axis in range(len(sizes))]).atoms


def _shape(c: Code, kind: MemRefType, dynamic: list[Value]) -> Atoms:
    given = iter(c.atoms(dynamic))
    return [size(c, next(given)) if known is None else str(known) for known in kind.shape or ()]


def _refined(c: Code, atoms: Atoms, kind: MemRefType) -> Atoms:
    return [atom if number(part) is None else part for atom, part in zip(atoms, parts(c, kind), strict=True)]


@writes("memref.load")
def _load(c: Code, op: Op) -> list[Atoms]:
    memref, *position = op.operands
    return [load(c, memref_type(memref).element, c[memref][0], byte_offset(c, memref, c.atoms(position)))]


@writes("memref.store")
def _store(c: Code, op: Op) -> None:
    value, memref, *position = op.operands
    store(c, memref_type(memref).element, c[memref][0], byte_offset(c, memref, c.atoms(position)), c[value])


@writes("memref.alloca")
def _alloca(c: Code, op: Op) -> list[Atoms]:
    kind = memref_type(op.result)
    if op.operands or not kind.is_identity:
        raise Unsupported("its size or its layout is not static", "use a tensor, which gets room in the workspace")
    words = -(-prod(known or 0 for known in kind.shape or ()) * element_size(kind.element) // 8)
    c.say_first(f"int64_t {(name := c.name('int64_t *', 'r'))}[{max(1, words)}] = {{0}}; (void){name};")
    return [[c.let(POINTER, f"({POINTER}){name}"), *parts(c, kind)[1:]]]


@writes("memref.view")
def _view(c: Code, op: Op) -> list[Atoms]:
    source, shift, *dynamic = op.operands
    pointer = address(c[source][0], byte_offset(c, source, c[shift]))
    return [dense(c, c.let(POINTER, pointer), _shape(c, memref_type(op.result), dynamic))]


@writes("memref.reinterpret_cast")
def _reinterpret(c: Code, op: Op) -> list[Atoms]:
    (source,), *groups = segments(op)
    lists = (
        mixed(op, f"static_{name}", own) for name, own in zip(("offsets", "sizes", "strides"), groups, strict=True)
    )
    numbers = [literal(n) if isinstance(n, int) else size(c, c[n][0]) for entries in lists for n in entries]
    return [[c[source][0], *numbers]]


@writes("memref.extract_strided_metadata")
def _metadata(c: Code, op: Op) -> list[Atoms]:
    pointer, *numbers = c[op.operands[0]]
    return [[pointer, "0"], *([atom] for atom in numbers)]


@writes("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "memref.distinct_objects")
def _cast(c: Code, op: Op) -> list[Atoms]:
    pairs = zip(op.operands, map(memref_type, op.results), strict=True)
    return [c[source] if kind.shape is None else _refined(c, c[source], kind) for source, kind in pairs]


@writes("memref.transpose")
def _transpose(c: Code, op: Op) -> list[Atoms]:
    whole, order = buffer(c[op.operands[0]]), [e.position for e in op.attributes["permutation"].value.results]
    return [[whole.pointer, whole.offset, *(own[axis] for own in (whole.sizes, whole.strides) for axis in order)]]


@writes("memref.reshape")
def _reshape(c: Code, op: Op) -> list[Atoms]:
    (source, shape), rank = op.operands, len(parts(c, op.result.type)) // 2 - 1
    element: OtherType = memref_type(shape).element
    sizes = [size(c, *load(c, element, c[shape][0], byte_offset(c, shape, [str(axis)]))) for axis in range(rank)]
    return [_refined(c, dense(c, c[source][0], sizes, c[source][1]), memref_type(op.result))]


@writes("memref.dim")
def _dim(c: Code, op: Op) -> list[Atoms]:
    sizes, (axis,) = buffer(c[op.operands[0]]).sizes, c[op.operands[1]]
    if (known := number(axis)) is not None and known < len(sizes):
        return [[sizes[known]]]
    return [[c.let(SIZE, "".join(f"{axis} == {n} ? {own} : " for n, own in enumerate(sizes)) + "0")]]


@writes("memref.rank")
def _rank(c: Code, op: Op) -> list[Atoms]:
    return [[str(len(buffer(c[op.operands[0]]).sizes))]]


@writes("memref.extract_aligned_pointer_as_index")
def _pointer(c: Code, op: Op) -> list[Atoms]:
    return [[c.let(SIZE, f"({SIZE}){c[op.operands[0]][0]}")]]


@writes("memref.prefetch")
def _prefetch(c: Code, op: Op) -> None:
    """Only a hint."""
