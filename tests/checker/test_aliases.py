"""Programs in which memory goes by several names, or is used at another time than it seems."""

import re
import sys

import pytest
from support import ROOT, bufferized, checked, function, main

from bufferize import BufferizeError, CheckError, Options, bufferize

sys.path.insert(0, str(ROOT / "benchmarks"))
from faults import faulty_bufferize

M = "memref<16xf32>"
VIEW = f"%t = bufferization.to_tensor %m restrict : {M} to !v"
COPY = "%e = tensor.empty() : !v\n%c = linalg.copy ins(%t : !v) outs(%e : !v) -> !v"
STORE = f"memref.store %f7, %m[%c0] : {M}"
USE = "%r = arith.addf %c, %c : !v\nreturn %r : !v"
COPIER = function("private @copier(%t: !v) -> !v", COPY, "return %c : !v")
CALL_COPIER = "%c = call @copier(%t) : (!v) -> !v"
LEND = f"%m = bufferization.to_buffer %t read_only : !v to {M}"
LENDER = function(f"private @lender(%t: !v) -> {M}", LEND, f"return %m : {M}")


def with_memref(*lines):
    return main(f"(%m: {M}, %n: {M}, %p: i1) -> !v", *lines, USE)


def with_loan(*lines):
    head = ["(%a: !v READ_ONLY) -> (!v, f32)", "%t = arith.mulf %a, %a : !v"]
    tail = ["%u = tensor.insert %f7 into %t[%c0] : !v", f"%y = memref.load %m[%c0] : {M}", "return %u, %y : !v, f32"]
    return main(*head, *lines, *tail)


def materialized(*lines):
    return with_memref(
        "%c = tensor.splat %f3 : !v".replace("%c =", "%s ="),
        "%c = arith.mulf %s, %s : !v",
        f"bufferization.materialize_in_destination %c in restrict writable %m : (!v, {M}) -> ()",
        *lines,
        f"memref.store %f7, %alias[%c0] : {M}",
    )


def later(op, wait):
    return main(
        "(%a: !v READ_ONLY) -> (f32, f32)",
        "%b = arith.addf %a, %a : !v",
        op,
        "%u = tensor.insert %f7 into %b[%c0] : !v",
        "%w = tensor.extract %u[%c1] : !v",
        wait,
        "return %z, %w : f32, f32",
    )


ASYNC = later(
    "%token, %f = async.execute -> !async.value<f32> {\n%y = tensor.extract %b[%c0] : !v\nasync.yield %y : f32\n}",
    "%z = async.await %f : !async.value<f32>",
)
UNKNOWN = later(
    '%f = "acme.defer"() ({\n%y = tensor.extract %b[%c0] : !v\n"acme.yield"(%y) : (f32) -> ()\n}) : () -> i64',
    '%z = "acme.wait"(%f) : (i64) -> f32',
)


def reduction(tensor):
    return main(
        "(%a: tensor<4xi32>, %z: i32) -> i32",
        "%r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init(%z) -> i32 {",
        "%x = arith.addi %a, %a : tensor<4xi32>",
        "%y = tensor.extract %x[%i] : tensor<4xi32>",
        "scf.reduce(%y : i32) { ^bb0(%l: i32, %n: i32):",
        f"%k = tensor.extract {tensor}[%c1] : tensor<4xi32>",
        "%h = arith.addi %l, %n : i32\n%s = arith.addi %h, %k : i32",
        "scf.reduce.return %s : i32 }\n}",
        "return %r : i32",
    )


def guarded(inner="", end=""):
    return main(
        "(%n: index) -> f32",
        "%m = arith.subi %n, %c1 : index",
        "%r = scf.for %i = %c0 to %m step %c1 iter_args(%s = %f1) -> f32 {",
        inner,
        "%t = tensor.splat %s[%m] : !d\n%u = arith.addf %t, %t : !d\n%y = tensor.extract %u[%i] : !d",
        end or "scf.yield %y : f32",
        "}\nreturn %r : f32",
    )


SCAN = main(
    "(%a: !v READ_ONLY, %b: !v READ_ONLY, %z: tensor<f32>) -> (!v, tensor<f32>)",
    '%r:2 = linalg.generic {doc = "scan", iterator_types = ["reduction"],',
    "indexing_maps = [affine_map<(i)->(i)>, affine_map<(i)->(i)>, affine_map<(i)->()>]}",
    "ins(%a : !v) outs(%b, %z : !v, tensor<f32>) { ^bb0(%x: f32, %o: f32, %s: f32):",
    "%m = arith.mulf %x, %o : f32\n%n = arith.addf %m, %s : f32\nlinalg.yield %m, %n : f32, f32",
    "} -> (!v, tensor<f32>)",
    "return %r#0, %r#1 : !v, tensor<f32>",
)
# The load keeps it the program's own: a buffer that is only filled and wrapped would be ours.
FILLED = f"%m = memref.alloc() : {M}\nlinalg.fill ins(%f3 : f32) outs(%m : {M})\n%seen = memref.load %m[%c0] : {M}"
STORER = function(f"private @storer(%m: {M})", STORE, "return")
FREER = function(f"private @freer(%m: {M})", f"memref.dealloc %m : {M}", "return")
LATE = function(f"private @late(%t: !v, %m: {M}) -> !v", COPY, STORE, USE)

# By name: the program, and the fault of the analysis that only the checker then stands against.
PROGRAMS = {
    "store after a callee's copy": (COPIER + with_memref(VIEW, CALL_COPIER, STORE), "callee-copies-are-views"),
    "free after a callee's copy": (
        COPIER + main("() -> !v", FILLED, VIEW, CALL_COPIER, f"memref.dealloc %m : {M}", USE),
        "callee-copies-are-views",
    ),
    "store in a callee without tensors": (
        COPIER + STORER + with_memref(VIEW, CALL_COPIER, f"call @storer(%m) : ({M}) -> ()"),
        "callee-copies-are-views",
    ),
    "free in a callee without tensors": (
        FREER + main("() -> !v", FILLED, VIEW, COPY, f"call @freer(%m) : ({M}) -> ()", USE),
        None,
    ),
    "a recursive callee's copy": (
        function(
            "private @again(%t: !v, %n: index) -> !v",
            "%p = arith.cmpi eq, %n, %c0 : index",
            f"%r = scf.if %p -> !v {{\n{COPY}\nscf.yield %c : !v\n}} else {{",
            "%k = arith.subi %n, %c1 : index",
            "%d = func.call @again(%t, %k) : (!v, index) -> !v\nscf.yield %d : !v\n}",
            "return %r : !v",
        )
        + with_memref(VIEW, "%c = call @again(%t, %c2) : (!v, index) -> !v", STORE),
        "callee-copies-are-views",
    ),
    "a copy on one side of a branch": (
        with_memref(
            VIEW,
            f"%o = bufferization.to_tensor %n restrict : {M} to !v",
            "%e = tensor.empty() : !v\n%k = linalg.copy ins(%t : !v) outs(%e : !v) -> !v",
            "%c = arith.select %p, %k, %o : !v",
            STORE,
        ),
        "callee-copies-are-views",
    ),
    "a callee stores, then reads its copy": (
        LATE + with_memref(VIEW, f"%c = call @late(%t, %m) : (!v, {M}) -> !v"),
        "callees-read-at-once",
    ),
    "one memref for two parameters": (
        function(f"private @twice(%m: {M}, %n: {M}) -> !v", VIEW, COPY, STORE.replace("%m", "%n"), USE)
        + with_memref(f"%c = call @twice(%m, %m) : ({M}, {M}) -> !v"),
        None,
    ),
    "a callee returns its argument's buffer": (
        LENDER + with_loan(f"%m = call @lender(%t) : (!v) -> {M}"),
        "callees-keep-nothing",
    ),
    "two callees do": (
        LENDER
        + function(f"private @outer(%t: !v) -> {M}", f"%m = call @lender(%t) : (!v) -> {M}", f"return %m : {M}")
        + with_loan(f"%m = call @outer(%t) : (!v) -> {M}"),
        "callees-keep-nothing",
    ),
    "a callee returns a tensor and its buffer": (
        function(f"private @both(%a: !v) -> (!v, {M})", "%t = arith.negf %a : !v", LEND, f"return %t, %m : !v, {M}")
        + with_loan(f"%k, %m = call @both(%t) : (!v) -> (!v, {M})").replace("into %t", "into %k"),
        None,
    ),
    "a callee frees a tensor's buffer": (
        FREER
        + main(
            "(%c: !v WRITABLE) -> !v",
            f"%m = bufferization.to_buffer %c read_only : !v to {M}",
            f"call @freer(%m) : ({M}) -> ()",
            USE,
        ),
        None,
    ),
    "store through a select": (materialized(f"%alias = arith.select %p, %m, %n : {M}"), None),
    "store through a branch": (
        materialized(f"%alias = scf.if %p -> {M} {{\nscf.yield %m : {M}\n}} else {{\nscf.yield %n : {M}\n}}"),
        None,
    ),
    "store through a select of an allocation": (
        main(
            "(%p: i1) -> !v",
            FILLED,
            f"%n = memref.alloc() : {M}",
            VIEW,
            COPY,
            f"%alias = arith.select %p, %m, %n : {M}\nmemref.store %f7, %alias[%c0] : {M}",
            f"%r = arith.addf %c, %c : !v\nmemref.dealloc %m : {M}\nmemref.dealloc %n : {M}\nreturn %r : !v",
        ),
        "only-views-alias",
    ),
    "stride 0": (
        main(
            "(%a: !v) -> !h",
            "%s = tensor.extract_slice %a[2] [8] [0] : !v to !h",
            "%u = tensor.insert %f7 into %s[%c0] : !h",
            "%r = arith.addf %u, %u : !h\nreturn %r : !h",
        ),
        "strides-are-never-zero",
    ),
    "stride 0 from a constant, for a callee": (
        function("private @poke(%s: !h) -> !h", "%u = tensor.insert %f7 into %s[%c0] : !h", "return %u : !h")
        + main(
            "(%a: !v) -> !h",
            "%s = tensor.extract_slice %a[2] [8] [%c0] : !v to !h",
            "%u = call @poke(%s) : (!h) -> !h",
            "%r = arith.addf %u, %u : !h\nreturn %r : !h",
        ),
        "strides-are-never-zero",
    ),
    "one element of a slice of stride 0": (
        main(
            "(%a: !v) -> !h",
            "%s = tensor.extract_slice %a[2] [8] [0] : !v to !h",
            "%p = tensor.splat %f7 : tensor<1xf32>\n%q = arith.addf %p, %p : tensor<1xf32>",
            "%u = tensor.insert_slice %q into %s[1] [1] [1] : tensor<1xf32> into !h",
            "%r = arith.addf %u, %u : !h\nreturn %r : !h",
        ).replace("%a: tensor<16xf32>", "%a: tensor<16xf32> {bufferization.writable = true}"),
        "strides-are-never-zero",
    ),
    "a reduction's body reads a tensor": (reduction("%a"), None),
    "and one of its own iteration": (reduction("%x"), None),
    "a reduction beside an elementwise result": (SCAN, "iterators-follow-from-maps"),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("strategy", ["optimal", "copy-before-write"])
def test_output_is_right(name, strategy):
    assert checked(PROGRAMS[name][0], strategy=strategy).output


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        *(entry for entry in PROGRAMS.values() if entry[1]),
        (ASYNC, "regions-run-at-once"),
        (UNKNOWN, "regions-run-at-once"),
        (guarded(), "sizes-are-never-negative"),
    ],
)
def test_checker_alone_stops_it(source, fault):
    with pytest.raises(CheckError):
        faulty_bufferize(fault, source)


def test_checker_alone_finds_tensors_that_are_left():
    with pytest.raises(BufferizeError, match="a tensor is left"):
        faulty_bufferize("reductions-keep-tensors", reduction("%a"))


def test_callee_that_reads_before_it_stores_costs_no_copy():
    early = function(f"private @early(%c: !v, %m: {M}) -> !v", "%r = arith.addf %c, %c : !v", STORE, "return %r : !v")
    assert checked(early + with_memref(VIEW, f"%c = call @early(%t, %m) : (!v, {M}) -> !v")).copied == 0


def test_copy_in_a_callee_does_not_make_an_argument_a_destination():
    source = COPIER + main("(%t: !v) -> !v", CALL_COPIER, "%u = tensor.insert %f7 into %c[%c0] : !v", "return %u : !v")
    assert "may_alias" not in checked(source).output.partition("@main")[2]


@pytest.mark.parametrize(("source", "wait"), [(ASYNC, "async.await"), (UNKNOWN, "acme.wait")])
def test_region_that_runs_later_finds_its_buffer_intact(source, wait):
    before = bufferize(source).output.partition(wait)[0]
    (read,) = re.findall(r"memref.load (%\w+)\[%c0\]", before)
    assert not re.search(rf"memref.dealloc|memref.store \S+ {read}\[", before)


def awaited(*reading):
    return main(
        "(%a: !v {bufferization.writable = false}) -> tensor<4xf32>",
        "%b = arith.addf %a, %a : !v",
        *reading,
        "async.yield %y : f32\n}",
        "%z = async.await %f : !async.value<f32>",
        "%r = tensor.splat %z : tensor<4xf32>",
        "return %r : tensor<4xf32>",
    )


EXECUTE = "%token, %f = async.execute -> !async.value<f32> {"


def test_tensor_of_a_region_is_freed_at_its_await_as_the_figures_say():
    outcome = checked(awaited(EXECUTE, "%y = tensor.extract %b[%c0] : !v"), memory_limit=64)
    assert outcome.peak == outcome.statistics.peak_bytes == 64


def test_memref_of_a_tensor_outlives_the_region_that_uses_it():
    lent = "%m = bufferization.to_buffer %b read_only : !v to memref<16xf32>"
    outcome = checked(awaited(lent, EXECUTE, "%y = memref.load %m[%c0] : memref<16xf32>"))
    assert outcome.peak == outcome.statistics.peak_bytes == 80


def test_region_that_may_outlive_its_tensors_is_refused_at_the_op():
    source = main(
        "(%a: !v) -> !async.token",
        "%b = arith.addf %a, %a : !v",
        "%token = async.execute {\n%y = tensor.extract %b[%c0] : !v\nvector.print %y : f32\nasync.yield\n}",
        "return %token : !async.token",
    )
    with pytest.raises(BufferizeError, match=r"4:10: error: cannot bufferize 'async.execute'"):
        bufferize(source)
    assert "tensor.extract" in bufferize(source, Options(allow_unknown_ops=True)).output


@pytest.mark.parametrize("size", [0, 1, 4])
def test_hoisted_size_is_never_negative(size):
    assert checked(guarded(), inputs={0: size}).allocations <= 2
    branch = "%p = arith.cmpi slt, %m, %c9 : index\n%q = scf.if %p -> f32 {"
    end = "scf.yield %y : f32\n} else {\nscf.yield %s : f32\n}\nscf.yield %q : f32"
    assert "memref.alloc" not in checked(guarded(branch, end), inputs={0: size}).output.partition("scf.if")[0]


def test_op_that_gains_an_input_keeps_its_attributes():
    output = bufferized(SCAN).output
    assert 'iterator_types = ["reduction"]' in output and 'doc = "scan"' in output
    assert "memref.copy" in bufferized(SCAN.replace("doc =", "library_call =")).output


@pytest.mark.parametrize("strides", ["0, 1", "1, 1", "2, 1"])
def test_argument_whose_layout_overlaps_itself_is_not_written(strides):
    layout = f"{{bufferization.writable = true, bufferization.buffer_layout = strided<[{strides}]>}}"
    source = main(f"(%a: !m {layout}) -> !m", "%u = tensor.insert %f7 into %a[%c0, %c0] : !m", "return %u : !m")
    assert not re.search(r"memref.store \S+ %arg0", bufferized(source).output)


def test_structured_op_on_memrefs_may_read_a_tensor():
    source = main(
        f"(%a: !v, %m: {M})",
        f"linalg.map outs(%m : {M}) (%o: f32) {{",
        "%i = linalg.index 0 : index\n%y = tensor.extract %a[%i] : !v\nlinalg.yield %y : f32\n}",
        "return",
    )
    assert checked(source).allocations == 0


@pytest.mark.parametrize("layout", ["strided<[3]>", "strided<[?], offset: 2>", "affine_map<(i) -> (i * 2 + 1)>"])
def test_callee_gets_a_buffer_with_the_layout_that_it_asks_for(layout):
    header = f"private @first(%t: !v {{bufferization.buffer_layout = {layout}}}) -> f32"
    callee = function(header, "%x = tensor.extract %t[%c3] : !v", "return %x : f32")
    outcome = checked(callee + main("(%a: !v) -> f32", "%x = call @first(%a) : (!v) -> f32", "return %x : f32"))
    assert outcome.peak == outcome.statistics.peak_bytes > 64
