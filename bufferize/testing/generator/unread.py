"""Steps that compute more than is read, transpose around a branch, or compute with constants alone."""

from bufferize.testing.generator import rewritable
from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.idioms import along, box, has_long_axis, long_axis
from bufferize.testing.generator.structured import broadcast_from, operator, transposed
from bufferize.testing.generator.tensors import collapsed, joined, sliceable
from bufferize.testing.generator.types import TensorType, Value, Window, listed
from bufferize.testing.generator.writer import Frame, braced


def _static(b: Builder, value: Value) -> Value:
    return b.cast(value, value.type.with_shape(value.shape))


def _computed(b: Builder, source: Value) -> Value:
    if b.one_in(3):
        return used(rewritable.elementwise(b, source))
    return used(b.define(f"{operator(b, source.type.element)} {used(source)}, {source.typed}", source.type))


def sliced_call(b: Builder) -> None:
    """The caller slices what a callee computes, or the other way round."""
    with b.privately():
        given, name, slices_inside = b.any_tensor(sliceable), f"@partly{len(b.functions)}", b.one_in(3)
        given = _computed(b, given) if slices_inside else given
        outer, b.frame = b.frame, Frame(is_main=False)
        argument = b.value(given.type)
        result = b.extract(argument, b.any_window(argument)) if slices_inside else _computed(b, argument)
        b.scope.lines.append(f"return {result.typed}")
        b.functions.append(
            b.frame.text(f"func.func private {name}({argument.typed.replace(' :', ':')}) -> {result.type}")
        )
        b.frame = outer
        whole = b.define(f"func.call {name}({given}) : ({given.type}) -> {result.type}", result.type)
        result = whole if slices_inside else b.extract(used(whole), b.any_window(whole))
    b.scope.tensors.append(result)


def _with_unit_axis(b: Builder, piece: Value, window: Window) -> tuple[Value, Window]:
    if not piece.shape or any(piece.type.dynamic):
        return piece, window
    kind, groups = piece.type.with_shape((1, *piece.shape)), [[0, 1], *([n + 1] for n in range(1, piece.type.rank))]
    text = f"tensor.expand_shape {piece} {groups} output_shape {list(kind.shape)} : {piece.type} into {kind}"
    return used(b.define(text, kind)), Window(window.within, window.text, kind)


def row_of_stack(b: Builder) -> None:
    with b.privately():
        source, row = rewritable.rows(b)
        counter, trips, style = b.name("i"), source.shape[0], b.below(3)
        inits = [b.of_type(source.type) if b.one_in(4) else b.empty(source.type), b.of_type(row)]
        stack, state = (b.value(init.type) for init in inits)
        with b.block() as body:
            at = (
                b.auxiliary(f"arith.subi {b.constant_index(trips - 1)}, {counter} : index", "i")
                if b.one_in(4)
                else counter
            )
            given = used(b.extract(source, rewritable.row_window(source, row, counter)))
            following = used(b.define(f"{operator(b, row.element)} {state}, {given.typed}", row))
            piece = _computed(b, following) if style == 0 else following
            window = rewritable.row_window(source, row, at)
            if b.one_in(4):  # It keeps the stack's axis.
                piece, window = _with_unit_axis(b, piece, window)
            results = [b.insert(piece, stack, window), following]
            body.lines.append(f"scf.yield {listed(results)} : {listed(value.type for value in results)}")
        top, _ = rewritable.loop(b, counter, trips, [(stack, inits[0]), (state, inits[1])], body.lines)
        read = b.pick([trips - 1, 0, trips // 2])
        result = b.extract(used(top), rewritable.row_window(source, row, b.index(read) if b.one_in(4) else str(read)))
    b.scope.tensors.append(result)


def shifted_result(b: Builder) -> None:
    with b.privately():
        base = _computed(b, _static(b, b.any_tensor(has_long_axis)))
        axis, origin = long_axis(b, base), (0,) * base.type.rank
        sizes = along(axis, base.shape[axis] - 1, base.shape)
        sizes = tuple(size - (size > 1 and b.one_in(3)) for size in sizes)
        ends = [origin, tuple(whole - size for whole, size in zip(base.shape, sizes, strict=True))][:: b.pick([1, -1])]
        if b.one_in(4):
            parts = (box(base, origin, along(axis, size, base.shape)) for size in (1, base.shape[axis] - 1))
            result = joined(b, [used(b.extract(base, part)) for part in parts][:: b.pick([1, -1])], axis)
        else:
            result = b.insert(b.extract(base, box(base, ends[0], sizes)), base, box(base, ends[1], sizes))
            if b.one_in(2):
                start = along(axis, 0 if ends[1][axis] else base.shape[axis] - 1, origin)
                side = box(base, start, along(axis, 1, base.shape))
                result = b.insert(b.of_type(side.type), used(result), side)
    b.scope.tensors.append(result)


def _rearranged(b: Builder, value: Value) -> Value:
    style = b.below(6)
    if style < 2 and value.type.rank > 1:
        return used(collapsed(b, value, 0) if style else transposed(b, value))
    return used(broadcast_from(b, value)) if style == 2 and value.type.rank < 3 else _computed(b, value)


def lookup(b: Builder) -> None:
    """One element, at a place that the data gives, or a row."""
    with b.privately():
        table = _computed(b, _static(b, b.any_tensor(has_long_axis)))
        for _ in range(b.below(3)):
            table = _rearranged(b, table)
        ids = b.of_type(TensorType((1,), "i32", (False,)))
        kind = table.type.with_shape((1, table.shape[-1] if table.type.rank > 1 else 1))
        given, row, column, value = (b.name(prefix) for prefix in "xiix")
        lines = [
            f"{column} = linalg.index 1 : index",
            f"{(wide := b.name('i'))} = arith.index_cast {given} : i32 to index",
        ]
        lines.append(f"{row} = arith.remui {wide}, {b.constant_index(table.shape[0])} : index")
        position = [row, *[b.constant_index(0)] * (table.type.rank - 2), column][: table.type.rank]
        lines += [
            f"{value} = tensor.extract {table}[{listed(position)}] : {table.type}",
            f"linalg.yield {value} : {kind.element}",
        ]
        maps = "affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>"
        header = f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}'
        body = braced(lines, f"^bb0({given}: i32, {b.name('x')}: {kind.element}):")
        result = b.define(f"{header} ins({ids.typed}) outs({b.empty(kind).typed}) {body} -> {kind}", kind)
    b.scope.tensors.append(result)


def viewed_branch(b: Builder) -> None:
    """A transpose before it, and a transpose or a slice after it."""
    with b.privately():
        given = used(transposed(b, b.any_tensor(lambda shape: len(shape) > 1 and all(shape))))
        given, condition, arms = _computed(b, given) if b.one_in(3) else given, b.condition(), list[str]()
        for _ in range(2):
            with b.block() as arm:
                value = given if b.one_in(3) else b.cast(_computed(b, given), given.type)
                arm.lines.append(f"scf.yield {value.typed}")
            arms.append(braced(arm.lines))
        picked = used(b.define(f"scf.if {condition} -> {given.type} {arms[0]} else {arms[1]}", given.type))
        picked = _computed(b, picked) if b.one_in(3) else picked
        result = b.extract(picked, b.any_window(picked)) if b.one_in(4) else transposed(b, picked)
    b.scope.tensors.append(result)


def of_constants(b: Builder) -> None:
    with b.privately():
        kind = b.new_type(sliceable)
        value = used(b.constant(kind.with_shape(kind.shape)))
        for _ in range(1 + b.below(3)):
            if b.one_in(4) and sliceable(value.shape):
                value = used(b.extract(value, b.any_window(value)))
            else:
                value = _rearranged(b, value)
        result = rewritable.elementwise(b, value)
    b.scope.tensors.append(result)
