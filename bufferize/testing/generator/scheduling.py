"""Steps that write code which runs in any order, or later, or not at all. Each hands back one scalar."""

from collections.abc import Sequence

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.control import TRIPS, region_results
from bufferize.testing.generator.structured import captured, converted, fold, operator, update
from bufferize.testing.generator.tensors import read_element, write_element
from bufferize.testing.generator.types import Value
from bufferize.testing.generator.writer import braced


def _element_of_work(b: Builder, source: Value) -> str:
    """Fill the current block, and read one element of what it makes."""
    style = b.below(3)
    result = region_results(b, [source.type], start=source if style == 1 else None)[0] if style else source
    return used(read_element(b, result)).name


def parallel(b: Builder) -> None:
    """An `scf.parallel` that sums integers, so that the order does not matter. Its reduction may read a tensor."""
    source, trips, counter = b.any_tensor(all), b.pick(TRIPS), b.name("i")
    element, initial, terms = source.type.element, b.scalar("i32"), [b.name("x"), b.name("x")]
    label, combining, total = f"^bb0({terms[0]}: i32, {terms[1]}: i32):", list[str](), terms[0]
    if not b.one_in(3):
        terms.append(converted(b, combining, captured(b, combining, element, (), []), element, "i32"))
    for term in terms[1:]:
        combining.append(f"{(following := b.name('x'))} = arith.addi {total}, {term} : i32")
        total = following
    with b.block() as body:
        body.counters.append((counter, max(trips - 1, 0)))
        term = converted(b, body.lines, _element_of_work(b, source), element, "i32")
        body.lines.append(f"scf.reduce({term} : i32) {braced([*combining, f'scf.reduce.return {total} : i32'], label)}")
    bounds = f"({counter}) = ({b.constant_index(0)}) to ({b.index(trips)}) step ({b.constant_index(1)})"
    total = b.auxiliary(f"scf.parallel {bounds} init({initial}) -> i32 {braced(body.lines)}")
    write_element(b, converted(b, b.scope.lines, total, "i32", element), b.of_type(source.type))


def async_(b: Builder) -> None:
    """A region reads a tensor, which is updated or last used before the region is awaited."""
    source = b.any_tensor(all)
    if b.one_in(2):
        source = used(update(b, source))
    element, token, future = source.type.element, b.name("k"), b.name("k")
    with b.block() as body:
        body.lines.append(f"async.yield {_element_of_work(b, source)} : {element}")
    b.write(f"{token}, {future} = async.execute -> !async.value<{element}> {braced(body.lines)}")
    b.take_nested_steps(region=1)
    meanwhile = b.fill(b.destination(source.type)) if b.one_in(3) else update(b, source)
    if b.one_in(3):
        b.write(f"async.await {token} : !async.token")
    write_element(b, b.auxiliary(f"async.await {future} : !async.value<{element}>"), used(meanwhile))


def guarded_size(b: Builder) -> None:
    """Temporaries of size n - 1, under a loop or a branch that is skipped where that is negative."""
    target = b.any_tensor(all)
    size = b.auxiliary(f"arith.subi {b.index(b.pick([0, 3, 0, 1, 0]))}, {b.constant_index(1)} : index", "d")
    guards = b.pick([["sized"], ["if"], ["for", "if"], ["if", "for"], ["for", "sized"], ["sized", "for"]])
    element = target.type.element
    write_element(b, _guarded(b, guards, size, b.scalar(element), element), target)


def _guarded(b: Builder, guards: Sequence[str], size: str, scalar: str, element: str) -> str:
    """Only `if` and `sized`, a loop up to the size, keep it positive."""
    zero = b.constant_index(0)
    if not guards:
        type_ = f"tensor<?x{element}>"
        if b.one_in(2):
            empty = b.auxiliary(f"tensor.empty({size}) : {type_}", "e")
            filled = b.auxiliary(f"linalg.fill ins({scalar} : {element}) outs({empty} : {type_}) -> {type_}", "t")
        else:
            filled = b.auxiliary(f"tensor.splat {scalar}[{size}] : {type_}", "t")
        computed = b.auxiliary(f"{operator(b, element)} {filled}, {filled} : {type_}", "t")
        read = [b.auxiliary(f"tensor.extract {t}[{zero}] : {type_}") for t in [computed, filled][: 1 + b.below(2)]]
        return fold(b, b.scope.lines, read, element)
    carried = scalar if guards[0] == "if" else b.name("x")
    with b.block() as body:
        body.lines.append(f"scf.yield {_guarded(b, guards[1:], size, carried, element)} : {element}")
    if guards[0] == "if":
        positive, skipped = (
            b.auxiliary(f"arith.cmpi sgt, {size}, {zero} : index", "p"),
            f"scf.yield {scalar} : {element}",
        )
        return b.auxiliary(f"scf.if {positive} -> ({element}) {braced(body.lines)} else {braced([skipped])}")
    bounds = f"{zero} to {size if guards[0] == 'sized' else b.index(b.pick(TRIPS))} step {b.constant_index(1)}"
    return b.auxiliary(
        f"scf.for {b.name('i')} = {bounds} iter_args({carried} = {scalar}) -> ({element}) {braced(body.lines)}"
    )
