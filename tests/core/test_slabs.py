"""Ops that run slab by slab, so that their temporaries stay small."""

import os
import random
import re

import pytest
from support import bufferized, checked, executed, main

from bufferize import Options, bufferize

WHOLE, SLAB = 128 * 256 * 4, 16384


def large(*lines, kind="tensor<128x256xf32>"):
    return main(*lines).replace("!L", kind)


def adam(kind="tensor<128x256xf32>", between=""):
    """The quotient needs two temporaries at once, beside three tensors that live on."""
    lines = f"""(%w: !L WRITABLE, %m: !L, %v: !L, %small: !v WRITABLE, %buffer: memref<4xf32>) -> (!L, !v)
        %top = arith.negf %m : !L
        %other = arith.negf %small : !v {between}
        %bottom = arith.mulf %v, %v : !L
        %step = arith.subf %top, %bottom : !L
        %new = arith.subf %w, %step : !L
        return %new, %other : !L, !v"""
    return large(lines, kind=kind)


def test_temporaries_shrink_to_one_slab_and_the_figures_say_so():
    ran, whole = checked(adam()), checked(adam(), without=["slabs"])
    assert (ran.peak, whole.peak) == (2 * SLAB, 2 * WHOLE)
    assert (ran.statistics.peak_bytes, ran.statistics.allocated_bytes) == (ran.peak, ran.allocated)
    assert ran.output.count("scf.for") == 1


@pytest.mark.parametrize("options", [{"arena": False}, {"memory_limit": 2 * SLAB}])
def test_slabs_go_with_the_other_options(options):
    assert checked(adam(), **options).peak == 2 * SLAB


def quantized(layers=2):
    """Each layer sums bytes into wide accumulators, and narrows those."""
    small, wide = "tensor<32x32xi8>", "tensor<32x32xi32>"
    lines = [
        f"(%x0: {small} READ_ONLY, %w: {small} READ_ONLY) -> {small}",
        f"%zeros = arith.constant dense<0> : {wide}",
    ]
    for n in range(layers):
        lines += [f"%sums{n} = linalg.matmul ins(%x{n}, %w : {small}, {small}) outs(%zeros : {wide}) -> {wide}"]
        lines += [f"%x{n + 1} = arith.trunci %sums{n} : {wide} to {small}"]
    return main(*lines, f"return %x{layers} : {small}")


def test_wide_accumulators_are_never_whole():
    ran = checked(quantized())
    assert (ran.peak, ran.copied) == (1024 + 512, 0)
    assert checked(quantized(), without=["hold-few-accumulators"]).peak >= 1024 + 4096


@pytest.mark.parametrize("how", ["replay", "pin"])
def test_a_plan_with_slabs_gives_the_same_program_again(how):
    result = bufferize(adam())
    assert bufferize(adam(), Options(**{how: result.plan})).output == result.output


@pytest.mark.parametrize("options", [{"objective": "copies"}, {"strategy": "copy-before-write"}])
def test_no_loop_is_added_where_the_peak_does_not_count(options):
    assert "scf.for" not in bufferized(adam(), **options).output


@pytest.mark.parametrize(("shape", "slab"), [("1x1x131x256", 1024), ("2x16384", 65536), ("32768", SLAB)])
def test_slab_is_the_nearest_that_divides_the_leading_axis(shape, slab):
    assert checked(adam(f"tensor<{shape}xf32>")).peak == 2 * slab


@pytest.mark.parametrize("shape", ["32771", "?x256", "16x256"])
def test_prime_dynamic_or_small_tensors_stay_whole(shape):
    assert "scf.for" not in bufferized(adam(f"tensor<{shape}xf32>")).output


def test_no_op_passes_a_side_effect():
    store = "\n memref.store %f1, %buffer[%c0] : memref<4xf32>"
    assert checked(adam(between=store), without=["order"]).peak == WHOLE + SLAB


def test_row_reduction_its_fill_and_a_reshape_run_in_slabs():
    source = large("""(%a: !L) -> tensor<64x2xf32>
        %squares = arith.mulf %a, %a : !L
        %rows = tensor.expand_shape %squares [[0, 1], [2]] output_shape [64, 2, 256] : !L into tensor<64x2x256xf32>
        %zeros = arith.constant dense<0.0> : tensor<64x2xf32>
        %r = linalg.reduce { arith.addf } ins(%rows : tensor<64x2x256xf32>) outs(%zeros : tensor<64x2xf32>)
          dimensions = [2]
        return %r : tensor<64x2xf32>""")
    ran = checked(source)
    assert ran.peak == SLAB + 512
    assert ran.statistics.peak_lower_bound <= ran.peak


def test_input_that_the_loop_overwrites_is_not_read_across_slabs():
    lines = """(%a: !L WRITABLE) -> !L
        %e = tensor.empty() : !L
        %t = linalg.transpose ins(%a : !L) outs(%e : !L) permutation = [1, 0]
        %p = arith.negf %t : !L
        %r = arith.addf %a, %p : !L
        return %r : !L"""
    assert "scf.for" not in checked(large(lines, kind="tensor<128x128xf32>")).output


STEPS = [
    *["%R = arith.subf %A, %B : !L", "%R = linalg.add ins(%A, %B : !L, !L) outs(%C : !L) -> !L"] * 3,
    "%R = linalg.transpose ins(%A : !L) outs(%e : !L) permutation = [1, 0]",
    "%R = linalg.matmul ins(%A, %B : !L, !L) outs(%C : !L) -> !L",
    "%R = linalg.fill ins(%f2 : f32) outs(%e : !L) -> !L",
    """%R = linalg.map ins(%A : !L) outs(%B : !L) (%new: f32, %old: f32) {
      %difference = arith.subf %new, %old : f32
      linalg.yield %difference : f32
    }""",
    """%R_zeros = tensor.splat %f0 : tensor<4xf32>
    %R_sums = linalg.reduce { arith.addf } ins(%A : !L) outs(%R_zeros : tensor<4xf32>) dimensions = [AXIS]
    %R = linalg.broadcast ins(%R_sums : tensor<4xf32>) outs(%e : !L) dimensions = [AXIS]""",
    """%R_flat = tensor.collapse_shape %A [[0, 1]] : !L into !v
    %R_negated = arith.negf %R_flat : !v
    %R = tensor.expand_shape %R_negated [[0, 1]] output_shape [4, 4] : !v into !L""",
    """%R_row = tensor.extract_slice %A[AXIS, 0] [2, 4] [2, 1] : !L to tensor<2x4xf32>
    %R_negated = arith.negf %R_row : tensor<2x4xf32>
    %R = tensor.insert_slice %R_negated into %B[AXIS, 0] [2, 4] [1, 1] : tensor<2x4xf32> into !L""",
    """%R_element = tensor.extract %A[%c3, %c1] : !L
    %R_splat = tensor.splat %R_element : !L
    %R = arith.addf %B, %R_splat : !L""",
]


def random_chain(chance):
    """Few of its values are returned, so most are temporaries."""
    marks = [chance.choice(["", "WRITABLE", "READ_ONLY"]) for _ in range(2)]
    lines, names = [f"(%x: !L {marks[0]}, %y: !L {marks[1]}) -> (!L, !L)", "%e = tensor.empty() : !L"], ["%x", "%y"]
    for number in range(chance.randint(3, 9)):
        words = {"%R": f"%t{number}", "%A": names[-1], "%B": chance.choice(names[-4:]), "%C": chance.choice(names)}
        step = re.sub("%[RABC]", lambda found, words=words: words[found[0]], chance.choice(STEPS))
        lines.append(re.sub("AXIS", lambda _: chance.choice("01"), step))
        names.append(words["%R"])
    return large(*lines, f"return {names[-1]}, {chance.choice(names[:3])} : !L, !L", kind="tensor<4x4xf32>")


def test_random_chains_are_right_in_tiny_slabs(tmp_path):
    (rules := tmp_path / "tiny.egg").write_text("""
        (rule ((static-size h bytes) (free h)) ((permit (HoldOneSlab h 16))) :ruleset placement :name "tiny")""")
    chance, sliced = random.Random(16), 0
    for _ in range(14 * int(os.environ.get("EXAMPLES_FACTOR", "1"))):
        result = bufferize(source := random_chain(chance), Options(rules=[rules], budget=1, alignment=4))
        if "tiny" in result.statistics.rules_chosen:
            ran = executed(source, result)
            assert result.statistics.peak_lower_bound <= ran.peak == result.statistics.peak_bytes, source
            sliced += 1
    assert sliced >= 2


def test_temporary_may_be_yielded_where_nothing_uses_its_contents():
    ran = checked(
        large("""(%a: !L WRITABLE, %flag: i1) -> (!L, index)
        %p = arith.negf %a : !L
        %r = arith.addf %a, %p : !L
        %either:2 = scf.if %flag -> (!L, index) {
          scf.yield %p, %c1 : !L, index
        } else {
          scf.yield %p, %c2 : !L, index
        }
        return %r, %either#1 : !L, index""")
    )
    assert ran.peak <= WHOLE
