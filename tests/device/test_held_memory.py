"""The peak counts all that a call can hold, and a limit below it is refused."""

import re

import pytest
from support import ROW, bufferized, checked, function, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.cli.figures import table
from bufferize.testing import verify

B = "memref<16xf32>"
UNARY = "(f32) -> f32"
ALLOC = f"%m = memref.alloc() : {B}\nlinalg.fill ins(%v : f32) outs(%m : {B})\n"
LOAD, FREE = f"%w = memref.load %m[%c1] : {B}\n", f"memref.dealloc %m : {B}\n"
ALLOCA = ALLOC.replace("alloc(", "alloca(")
TEMPORARY = "%s = tensor.splat %v : !v\n%t = math.absf %s : !v\n"
READ = "%w = tensor.extract %t[%c1] : !v\n"
WORK = function("private @work(%v: f32) -> f32", TEMPORARY, READ, "return %w : f32")


def looped(body, end="%c5", tensors=True):
    """Five times by default, `body` makes %w of %v."""
    return main(
        f"({'%x: !v, ' * tensors}%u: f32, %n: index) -> f32",
        f"%r = scf.for %i = %c0 to {end} step %c1 iter_args(%v = %u) -> f32 {{\n{body}\nscf.yield %w : f32\n}}",
        "return %r : f32",
    )


def while_holding(call):
    """The call needs one element of a tensor, and gives the position of another."""
    return main(
        "(%v: f32, %p: i1) -> f32",
        TEMPORARY,
        READ,
        call,
        "%k = arith.cmpf oeq, %q, %v : f32\n%i = arith.index_castui %k : i1 to index",
        "%r = tensor.extract %t[%i] : !v\nreturn %r : f32",
    )


def printed(source, **options):
    return bufferize(source, Options(budget=1, **options)).statistics


def assert_peak(source, peak, runs=True, **options):
    """It is printed, measured, and accepted as a limit, and one byte less is refused."""
    options |= {"budget": 0, "rewrite": "none"}
    result = bufferize(source, Options(**options))
    assert (result.statistics.peak_bytes, result.statistics.unbounded) == (peak, ())
    if runs:
        verdict = verify(source, result.output, engine="monitor", runs=1, allow_leaks=True)
        assert (verdict.problems, verdict.reports[0].peak_bytes) == ([], peak)
    assert bufferize(source, Options(memory_limit=peak, **options)).statistics.peak_bytes <= peak
    with pytest.raises(BufferizeError, match=f"within {peak - 1:,} bytes"):
        bufferize(source, Options(memory_limit=peak - 1, **options))


@pytest.mark.parametrize("tensors", [True, False])
@pytest.mark.parametrize(
    ("body", "rows"),
    [
        (ALLOC + LOAD + FREE, 1),
        (ALLOC + LOAD, 5),
        (ALLOCA + LOAD, 5),
        (f"%w = memref.alloca_scope -> f32 {{\n{ALLOCA}{LOAD}memref.alloca_scope.return %w : f32\n}}", 1),
        ("%w = func.call @stacked(%v) : (f32) -> f32", 1),
        ("%w = func.call @leaky(%v) : (f32) -> f32", 5),
        (f"%m = func.call @made(%v) : (f32) -> {B}\n{LOAD}{FREE}", 1),
        (f"%m = func.call @made(%v) : (f32) -> {B}\n{LOAD}", 5),
    ],
)
def test_what_a_loop_does_not_free_piles_up(body, rows, tensors):
    callees = {
        "@stacked": function("private @stacked(%v: f32) -> f32", ALLOCA, LOAD, "return %w : f32"),
        "@leaky": function("private @leaky(%v: f32) -> f32", ALLOC, LOAD, "return %w : f32"),
        "@made": function(f"private @made(%v: f32) -> {B}", ALLOC, f"return %m : {B}"),
    }
    declared = "".join(text for name, text in callees.items() if name in body)
    body = "%y = tensor.extract %x[%i] : !v\nvector.print %y : f32\n" * tensors + body
    assert_peak(declared + looped(body, tensors=tensors), rows * ROW, runs=not tensors)
    endless = declared + looped(body, "%n", tensors)
    assert bool(printed(endless).unbounded) == (rows > 1)


def test_a_peak_without_a_bound_is_said_to_have_none_and_no_limit_holds():
    figures = printed(source := looped(ALLOCA + LOAD, "%n"))
    assert "peak_bytes" in figures.assumed
    assert re.search(r"(?s)peak bytes .* has no bound.*each run of this 'scf.for' leaves 64 more", table(figures))
    with pytest.raises(BufferizeError, match="number of runs has no bound"):
        printed(source, memory_limit=2**30)
    assert printed(source, space_limits={"1": 0}).unbounded


def test_a_bound_on_the_trips_bounds_what_piles_up():
    source = looped(ALLOCA + LOAD, "%k").replace("%r = scf", "%k = arith.minsi %n, %c1 : index\n%r = scf")
    assert_peak(source, ROW, runs=False)


def test_a_tiled_buffer_counts_in_whole_tiles():
    tiled = "memref<6xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>"
    assert printed(main("()", f"%m = memref.alloc() : {tiled}\nreturn")).peak_bytes == 32
    lent = f"%t = tensor.splat %v : tensor<6xf32>\n%m = bufferization.to_buffer %t : tensor<6xf32> to {tiled}"
    assert printed(main(f"(%v: f32) -> {tiled}", lent, f"return %m : {tiled}")).peak_bytes >= 32


@pytest.mark.parametrize(("freed", "rows"), [("llvm.call @free(%a) : (!llvm.ptr) -> ()", 1), ("", 5)])
def test_the_programs_own_malloc_counts(freed, rows):
    declared = "llvm.func @malloc(i64) -> !llvm.ptr\nllvm.func @free(!llvm.ptr)\n"
    body = "%k = arith.constant 64 : i64\n%a = llvm.call @malloc(%k) : (i64) -> !llvm.ptr\n%w = arith.negf %v : f32\n"
    assert_peak(declared + looped(body + freed), rows * ROW, runs=False)


def test_an_allocator_that_returns_through_a_pointer_counts():
    call = "%e = llvm.call @posix_memalign(%p, %k, %k) : (!llvm.ptr, i64, i64) -> i32"
    source = main("(%p: !llvm.ptr)", "%k = arith.constant 64 : i64", call, "return")
    assert_peak("llvm.func @posix_memalign(!llvm.ptr, i64, i64) -> i32\n" + source, ROW, runs=False)


@pytest.mark.parametrize("tensors", [True, False])
@pytest.mark.parametrize(("awaited", "rows"), [("async.await %t : !async.token", 1), ("", 5)])
def test_asynchronous_calls_that_are_not_awaited_run_together(awaited, rows, tensors):
    task = f"async.func private @task(%v: f32) -> !async.token {{\n{ALLOC}{FREE}return\n}}\n"
    body = f"%t = async.call @task(%v) : (f32) -> !async.token\n{awaited}\n%w = arith.negf %v : f32"
    assert_peak(task + looped(body, tensors=tensors), rows * ROW, runs=False)


def test_a_memrefs_space_is_the_one_that_a_limit_names():
    far = "memref<16xf32, 1>"
    computed = f"%x = bufferization.to_tensor %m restrict : {far} to !v\n%t = math.absf %x : !v\n{READ}return %w : f32"
    for source in (main(f"(%m: {far}) -> f32", computed), main("()", f"%m = memref.alloc() : {far}\nreturn")):
        with pytest.raises(BufferizeError, match="63 bytes of memory space 1"):
            printed(source, space_limits={"1": ROW - 1})


def test_a_circle_of_branches_is_a_loop():
    body = f"cf.br ^again\n^again:\n{ALLOCA}cf.cond_br %p, ^again, ^done\n^done:\nreturn"
    assert printed(main("(%v: f32, %p: i1)", body)).unbounded


@pytest.mark.parametrize(
    "call",
    [
        f"%f = func.constant @work : {UNARY}\n%q = func.call_indirect %f(%w) : {UNARY}",
        f"%q = func.call @between(%w) : {UNARY}",
        f"%f = func.constant @work : {UNARY}\n%q = func.call @apply(%w, %f) : (f32, {UNARY}) -> f32",
    ],
)
def test_a_callee_counts_however_it_is_reached(call):
    between = function("private @between(%v: f32) -> f32", f"%w = func.call @work(%v) : {UNARY}\nreturn %w : f32")
    apply = function(
        f"private @apply(%v: f32, %f: {UNARY}) -> f32", f"%w = func.call_indirect %f(%v) : {UNARY}\nreturn %w : f32"
    )
    assert_peak(while_holding(call) + between * ("@between" in call) + apply * ("@apply" in call) + WORK, 2 * ROW)


def test_a_callback_of_an_external_function_counts():
    call = f"%f = func.constant @work : {UNARY}\n%q = func.call @outside(%w, %f) : (f32, {UNARY}) -> f32"
    assert_peak(f"func.func private @outside(f32, {UNARY}) -> f32\n" + while_holding(call) + WORK, 2 * ROW, runs=False)


def test_a_call_in_a_structured_body_counts():
    source = main(
        "(%x: !v) -> !v",
        "%e = tensor.empty() : !v",
        "%r = linalg.map ins(%x : !v) outs(%e : !v) (%v: f32, %o: f32) {",
        f"%w = func.call @work(%v) : {UNARY}\nlinalg.yield %w : f32\n}}\nreturn %r : !v",
    )
    assert_peak(WORK + source, 2 * ROW)
    assert_peak(WORK + source, 17 * ROW, dealloc=False)
    mapped = f"linalg.map ins(%m : {B}) outs(%m : {B}) (%v: f32, %o: f32) {{"
    on_memrefs = main(f"(%m: {B})", mapped, f"%w = func.call @work(%v) : {UNARY}\nlinalg.yield %w : f32\n}}\nreturn")
    assert_peak(WORK + on_memrefs, 16 * ROW, dealloc=False)


@pytest.mark.parametrize(("before", "after"), [(TEMPORARY, READ), (ALLOC, LOAD + FREE), (ALLOCA, LOAD), ("", "")])
@pytest.mark.parametrize("callee", ["@main", "@between"])
def test_a_recursion_has_a_bound_only_if_it_holds_nothing(before, after, callee):
    source = main(
        "(%v: f32, %p: i1) -> f32",
        f"%z = func.call @work(%v) : {UNARY}",
        before,
        f"%q = scf.if %p -> f32 {{\n%d = func.call {callee}(%z, %p) : (f32, i1) -> f32\nscf.yield %d : f32",
        "} else {\nscf.yield %v : f32\n}",
        "%k = arith.fptosi %q : f32 to i32\n%i = arith.index_cast %k : i32 to index",
        after.replace("%c1", "%i"),
        f"return {'%w' if after else '%q'} : f32",
    )
    source += WORK + function(
        "private @between(%v: f32, %p: i1) -> f32", "%w = func.call @main(%v, %p) : (f32, i1) -> f32\nreturn %w : f32"
    )
    source = source.replace(WORK, WORK.replace("return", "vector.print %w : f32\nreturn"))
    if before:
        assert "recursion" in printed(source).unbounded[0]
        with pytest.raises(BufferizeError, match="each level of this recursion"):
            printed(source, memory_limit=2**20, rewrite="none")
    else:
        assert printed(source, memory_limit=ROW).peak_bytes == ROW


def test_a_lent_buffer_that_a_loop_carries_is_live_beside_the_next():
    source = main(
        f"(%v: f32, %first: {B}) -> f32",
        f"%m = scf.for %i = %c0 to %c5 step %c1 iter_args(%old = %first) -> {B} {{",
        "%t = tensor.splat %v : !v",
        f"%b = bufferization.to_buffer %t : !v to {B}\n%l = memref.load %old[%i] : {B}",
        f"memref.store %l, %b[%c1] : {B}\nscf.yield %b : {B}\n}}",
        LOAD,
        "return %w : f32",
    )
    assert_peak(source, 2 * ROW)


def test_a_lent_buffer_that_we_free_does_not_pile_up_in_callers():
    lent = f"%m = bufferization.to_buffer %t : !v to {B}"
    callee = function("private @lends(%v: f32) -> f32", TEMPORARY, lent, LOAD, "return %w : f32")
    assert_peak(callee + looped(f"%w = func.call @lends(%v) : {UNARY}"), ROW)


def test_buffers_that_nobody_frees_pile_up():
    assert_peak(WORK + looped(f"%w = func.call @work(%v) : {UNARY}"), 5 * ROW, dealloc=False)
    summed = '%t = tensor.splat %v : !v\n%w = "acme.sum"(%t) : (!v) -> f32'
    assert_peak(looped(summed), 5 * ROW, runs=False, allow_unknown_ops=True)
    made = '%t = "acme.make"(%v) : (f32) -> !v\n' + READ
    assert_peak(looped(made), 5 * ROW, runs=False, allow_unknown_ops=True)


def parallel(loop, body, end="%c8"):
    header = f"(%i) in ({end})" if loop == "scf.forall" else f"(%i) = (%c0) to ({end}) step (%c1)"
    stored = "memref.store %w, %o[%i] : memref<?xf32>"
    return main("(%v: f32, %o: memref<?xf32>, %n: index)", f"{loop} {header} {{", body, stored, "}\nreturn")


@pytest.mark.parametrize("loop", ["scf.forall", "scf.parallel"])
@pytest.mark.parametrize("body", [TEMPORARY + READ, ALLOC + LOAD + FREE, f"%w = func.call @work(%v) : {UNARY}"])
def test_under_a_limit_all_parallel_iterations_count_unless_fewer_run_at_once(loop, body):
    source, endless = (WORK * ("@work" in body) + parallel(loop, body, end) for end in ("%c8", "%n"))
    assert (printed(source).peak_bytes, printed(source).threads) == (ROW, 1)
    assert printed(source, memory_limit=8 * ROW).peak_bytes == 8 * ROW
    with pytest.raises(BufferizeError, match=f"within {8 * ROW - 1} bytes"):
        printed(source, memory_limit=8 * ROW - 1)
    with pytest.raises(BufferizeError, match="--threads"):
        printed(endless, memory_limit=2**20)
    assert printed(endless, memory_limit=2 * ROW, threads=2).peak_bytes == 2 * ROW


def test_a_limit_sees_the_static_sizes_that_a_dynamic_helper_gets():
    helper = function("private @helper(%x: !d) -> f32", "%t = math.absf %x : !d", READ.replace("!v", "!d"))
    source = helper.replace("\n}", "\nreturn %w : f32\n}") + main(
        "(%x: !v) -> f32", "%d = tensor.cast %x : !v to !d\n%w = func.call @helper(%d) : (!d) -> f32\nreturn %w : f32"
    )
    assert printed(source, memory_limit=ROW).unbounded == ()


def chain(count):
    """So many tensors of different sizes that are live at once, and a call beside them."""
    types = [f"tensor<{9 + 7 * n}xf32>" for n in range(count)]
    made = [f"%s{n} = tensor.splat %v : {t}\n%t{n} = math.absf %s{n} : {t}" for n, t in enumerate(types)]
    tensors, listed = ", ".join(f"%t{n}" for n in range(count)), ", ".join(types)
    marked = ", ".join(f'{t} {{bufferization.access = "read"}}' for t in types)
    call = f"func.call @outside({tensors}) : ({listed}) -> ()"
    return f"func.func private @outside({marked})\n" + main("(%v: f32)", ALLOCA, *made, call, "return")


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (chain(9), {"memory_limit": 64}),
        (chain(2), {"memory_limit": 64, "workspace_arg": True}),
        (chain(3), {"memory_limit": 64, "objective": "peak", "dealloc": False}),
        (parallel("scf.forall", TEMPORARY + READ), {"memory_limit": 64}),
    ],
)
def test_the_list_of_a_refusal_adds_up_to_its_peak(source, options):
    with pytest.raises(BufferizeError) as refusal:
        printed(source, **options)
    peak, *parts = re.findall(r"peak found (?:there )?is ([\d,]*\d)|([\d,]+) bytes for", str(refusal.value))
    assert int(peak[0].replace(",", "")) == sum(int(part.replace(",", "")) for _, part in parts)
    assert "recursion" not in refusal.value.hint


def test_a_transpose_that_moves_data_is_a_copy():
    transposed = "%e = tensor.empty() : !m\n%t = linalg.transpose ins(%x : !m) outs(%e : !m) permutation = [1, 0]"
    moved = checked(main("(%x: !m) -> !m", transposed, "return %t : !m"))
    assert moved.statistics.copied_bytes == moved.copied == 1024
    as_view = bufferized(main("(%x: !m) -> !m", transposed, "%r = arith.addf %t, %x : !m\nreturn %r : !m"))
    assert "linalg.transpose" not in as_view.output and as_view.statistics.copied_bytes == 0
