"""The one price: what is printed is true of the output, across calls too."""

import pytest
from support import ROW, checked, function, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.research import explain

EXPONENTIAL = function("private @f(%x: !v) -> !v", "%r = linalg.exp ins(%x : !v) outs(%x : !v) -> !v\nreturn %r : !v")
UPDATE = function("private @f(%x: !v) -> !v", "%r = tensor.insert %f1 into %x[%c0] : !v\nreturn %r : !v")
CALLER = main("(%a: !v READ_ONLY) -> !v", "%r = func.call @f(%a) : (!v) -> !v\nreturn %r : !v")
DELAY_LINE = main("""(%a: !v READ_ONLY) -> !v
    %r:4 = scf.for %i = %c0 to %c8 step %c1 iter_args(%w = %a, %x = %a, %y = %a, %z = %a) -> (!v, !v, !v, !v) {
      %new = arith.addf %w, %z : !v
      scf.yield %new, %w, %x, %y : !v, !v, !v, !v
    }
    return %r#3 : !v""")


def test_callee_spares_an_argument_that_its_caller_would_have_to_copy():
    ran = checked(EXPONENTIAL + CALLER)
    assert ran.copied == 0
    assert ran.statistics.lower_bound <= checked(EXPONENTIAL + CALLER, strategy="copy-before-write").statistics.cost


def test_explain_follows_a_copy_into_the_callee_that_causes_it():
    entries = explain(UPDATE + CALLER, Options(strategy="greedy")).entries
    (copy,) = (entry for entry in entries if entry.kind == "copy")
    assert (copy.site.op, copy.callee_write.op) == ("func.call", "tensor.insert")


def test_peak_counts_each_buffer_that_a_loop_hands_down():
    ran = checked(DELAY_LINE, budget=5)
    assert ran.statistics.peak_bytes >= ran.peak > 2 * ROW
    with pytest.raises(BufferizeError, match="found no plan"):
        bufferize(DELAY_LINE, Options(memory_limit=2 * ROW, budget=5))


def test_rule_that_only_adds_options_never_raises_the_price(tmp_path):
    (rules := tmp_path / "any.egg").write_text("""
        (rule ((writes op h r) (may-move h) (tensor h kind) (writes earlier g v) (tensor v kind) (< v op))
              ((union (Destination h) (Use (Into h v))))
              :ruleset placement :name "any-earlier-buffer")""")
    steps = (f"%x{n + 1} = linalg.matvec ins(%w, %x{n} : !m, !v) outs(%zeros : !v) -> !v" for n in range(8))
    source = main("(%w: !m, %x0: !v) -> !v", "%zeros = tensor.splat %f0 : !v", *steps, "return %x8 : !v")
    assert checked(source, rules=[rules]).statistics.cost <= checked(source).statistics.cost


def test_init_that_a_loop_surely_replaces_is_freed_when_the_plan_says():
    source = main("""(%x: !v READ_ONLY) -> (!v, !v, f32, !m)
        %a = arith.addf %x, %x : !v
        %b = arith.mulf %x, %x : !v
        %c = arith.negf %x : !v
        %r:4 = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %b, %s = %c, %sum = %f0) -> (!v, !v, !v, f32) {
          %one = tensor.extract %p[%i] : !v
          %more = arith.addf %sum, %one : f32
          scf.yield %q, %s, %q, %more : !v, !v, !v, f32
        }
        %late = tensor.splat %r#3 : !m
        return %r#0, %r#1, %r#3, %late : !v, !v, f32, !m""")
    ran = checked(source, arena=False, without=["reuse"])
    assert ran.statistics.peak_bytes == ran.peak


@pytest.mark.parametrize(("early", "rows"), [(False, 2), (True, 1)])
def test_peak_counts_what_an_async_region_allocates_until_its_await(early, rows):
    region = """%token, %f = async.execute -> !async.value<f32> {
          %inner = arith.addf %a, %a : !v
          %y = tensor.extract %inner[%c0] : !v
          async.yield %y : f32
        }"""
    steps = ["%z = async.await %f : !async.value<f32>", "%r = arith.mulf %a, %a : !v\n%e = tensor.extract %r[%c1] : !v"]
    source = main(
        "(%a: !v READ_ONLY) -> (!v, f32, f32)",
        region,
        *steps[:: 1 if early else -1],
        "return %r, %z, %e : !v, f32, f32",
    )
    ran = checked(source, without=["order"], rewrite="none")
    assert ran.statistics.peak_bytes == ran.peak == rows * ROW


def test_constant_that_a_callee_returns_takes_nothing_off_its_peak():
    callee = function(
        "private @f(%x: !v) -> (!v, f32)",
        "%k = arith.constant dense<2.0> : !v\n%t = arith.addf %x, %x : !v\n%e = tensor.extract %t[%c0] : !v",
        "return %k, %e : !v, f32",
    )
    caller = main(
        "(%a: !v READ_ONLY) -> (!v, f32)", "%k, %e = func.call @f(%a) : (!v) -> (!v, f32)\nreturn %k, %e : !v, f32"
    )
    ran = checked(callee + caller, rewrite="none")
    assert ran.statistics.peak_bytes == ran.peak


def test_result_that_may_be_an_earlier_one_is_freed_after_its_own_last_use():
    caller = main(
        "(%v: !v) -> (!v, !m)",
        "%a, %b = func.call @two(%v) : (!v) -> (!v, !v)",
        "%x = tensor.extract %b[%c0] : !v\n%late = tensor.splat %x : !m\nreturn %a, %late : !v, !m",
    )
    ran = checked("func.func private @two(tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>)\n" + caller)
    assert ran.output.index("memref.dealloc") < ran.output.index("memref.alloc")
    assert ran.statistics.peak_bytes >= ran.peak


def test_bound_allows_for_a_requested_copy_that_finds_its_tensor_there():
    source = main("""(%a: !v READ_ONLY) -> !v
        %own = bufferization.alloc_tensor() copy(%a) : !v
        %sum = linalg.map ins(%a : !v) outs(%own : !v) (%x: f32, %y: f32) {
          %z = arith.addf %x, %y : f32
          linalg.yield %z : f32
        }
        %r = bufferization.materialize_in_destination %sum in %own : (!v, !v) -> !v
        return %r : !v""")
    figures = checked(source, budget=0).statistics
    assert figures.copied_bytes == ROW and figures.lower_bound <= figures.cost


def test_bound_does_not_rest_on_the_assumed_size_of_a_slice():
    source = main("""(%x: f32, %n: index) -> tensor<4xf32>
        %b = tensor.from_elements %x, %f0, %f1, %x : tensor<4xf32>
        %s = tensor.extract_slice %b[0] [%n] [1] : tensor<4xf32> to tensor<?xf32>
        %e = linalg.exp ins(%s : tensor<?xf32>) outs(%s : tensor<?xf32>) -> tensor<?xf32>
        %r = tensor.insert_slice %e into %b[0] [%n] [1] : tensor<?xf32> into tensor<4xf32>
        return %r : tensor<4xf32>""")
    figures = checked(source, budget=0).statistics
    assert figures.peak_lower_bound <= figures.peak_bytes == 16 and figures.lower_bound <= figures.cost
