"""Shapes as the user asks for them, shrinking op by op, and tolerances."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from support import main

from bufferize import CheckError, Options, bufferize
from bufferize.testing import Tolerance, programs, verify
from bufferize.testing.aiming import aimed_target
from bufferize.testing.generator import KINDS, Program, build
from bufferize.testing.generator.types import TensorType
from bufferize.testing.pruning import smaller
from bufferize.testing.recipes import Steering, random_recipe
from bufferize.testing.shrinking import shrink
from bufferize.testing.targets import Output, Tensor, Unplanned

# Wrong from rank 3 up, where it looks at too few axes.
COVERS = """(rule ((= t (Insert piece old w)) (shape t s) (= rows (Extent s 0)) (= rows (Extent w 0))
                   (= columns (Extent s 1)) (= columns (Extent w 1)))
                  ((becomes t (Insert piece (Empty s) w))) :ruleset rewrites :name "covers")"""


def insertion(rows, depth=4):
    piece, whole = f"tensor<{rows}x2x{depth}xi8>", "tensor<3x2x4xi8>"
    return main(f"""(%piece: {piece}, %old: {whole} READ_ONLY, %other: tensor<9xf32>) -> ({whole}, tensor<9xf32>)
        %r = tensor.insert_slice %piece into %old[0, 0, 0] [{rows}, 2, {depth}] [1, 1, 1] : {piece} into {whole}
        return %r, %other : {whole}, tensor<9xf32>""")


def test_the_target_tells_how_near_a_program_comes_and_where_the_rule_applies():
    target = aimed_target(Options(rules=[COVERS], budget=1))
    assert target(main("(%x: !v) -> !v", "return %x : !v")) == Unplanned({})
    assert target(insertion(2)) == Unplanned({"covers": 3})
    answers = [target(insertion(3) + " " * spaces) for spaces in range(16)]  # A hash of the text picks those to plan.
    assert all(one.tensors == {"covers": {Tensor((3, 2, 4), "i8", "tensor.insert_slice")}} for one in answers)
    assert 0 < sum(isinstance(one, Output) for one in answers) < 4
    with pytest.raises(CheckError, match="covers"):
        target(insertion(3, depth=2))


def test_a_premise_may_come_before_the_one_that_binds_its_variable():
    rule = '(rule ((< op 0) (pure op) (< op 1)) ((permit (RunEarly op))) :ruleset placement :name "idle")'
    assert aimed_target(Options(rules=[rule]))(insertion(2)) == Unplanned({})


def test_a_rewrite_that_the_checker_cannot_decide_is_always_run():
    rule = """(rule ((= t (Sum x)) (op-name t "linalg.reduce"))
                    ((let loop (Blocks x -1 4)) (let total (State loop "total" (Literal 0.0)))
                     (continues total (Add total (Sum (Block loop x -1)))) (becomes t (Final total)))
                    :ruleset rewrites :name "blocks")"""
    source = main("""(%x: !m) -> !v
        %zeros = tensor.splat %f0 : !v
        %r = linalg.reduce { arith.addf } ins(%x : !m) outs(%zeros : !v) dimensions = [1]
        return %r : !v""")
    target = aimed_target(Options(rules=[rule], budget=1, trust=["blocks"]))
    assert all(isinstance(target(source + " " * spaces), Output) for spaces in range(2))


def test_a_match_of_other_ops_gets_its_share_of_the_variations():
    steering = Steering(["rule"], (), seed=0, max_steps=4)
    for number in range(40):
        steering.learn(random_recipe(0, number, 4), {"rule": 1}, {"rule": frozenset(["usual" if number else "rare"])})
    for example in range(60):
        steering.recipe(example)
    rare, usual = (family.varied for family in steering.families["rule"].values())
    assert rare > usual / 2


def test_steering_varies_ranks_sizes_and_types_of_a_match():
    steering, types = Steering(["rule"], (), seed=0, max_steps=4), []
    for example in range(400):
        program = build(recipe := steering.recipe(example))
        if "tensor.gather" in program.text:
            steering.learn(recipe, {"rule": 1})
            types += program.types.values()
    assert {t.rank for t in types} >= {1, 2, 3, 4} and len({t.element for t in types}) > 4
    assert {size for t in types for size in t.shown} >= {None, 1, 2, 3, 5, 7}


@pytest.mark.parametrize(("ranks", "sizes"), [((3, 5), range(1, 4)), (range(2, 3), (7, 9))])
def test_a_strategy_keeps_to_its_ranks_and_sizes(ranks, sizes):
    kinds = set()

    @settings(derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
    @given(programs(max_steps=4, ranks=ranks, sizes=sizes))
    def check(program):
        kinds.update(program.kinds)
        for shape in re.findall(r"tensor<((?:[\d?]+x)*)[a-z]", program.text):
            assert ranks[0] <= shape.count("x") <= ranks[-1]
        assert all(sizes[0] <= size <= sizes[-1] for one in program.arguments() for size in one.shape)

    check()
    assert len(kinds) > 5


@pytest.mark.parametrize("ranks", [(3, 1), 3, (-1, 2), (1, 99)])
def test_a_wrong_range_is_an_error(ranks):
    with pytest.raises(ValueError, match="rank"):
        programs(ranks=ranks)


def test_a_program_without_one_of_its_ops_is_valid():
    candidates = [one for number in range(12) for one in smaller(build(random_recipe(4, number, 3)))]
    assert len(candidates) > 50
    for candidate in candidates:
        assert len(candidate.arguments()) == len(re.findall(r"%\w+:", re.search(r"@main\(.*", candidate.text)[0]))


def test_a_failure_is_shrunk_to_fewer_ops_than_one_step_writes():
    skip = KINDS.keys() - {"reassemble"}
    found = shrink(random_recipe(0, 0, 2), lambda recipe: build(recipe, skip), lambda one: "concat" in one.text, 60)
    assert found.ops == 1 and "tensor.concat" in found.text


def test_a_failure_in_a_loop_is_shrunk_to_the_ops_of_its_body():
    skip = KINDS.keys() - {"forall", "tiled-for", "stencil-for"}
    for number in range(4):
        found = shrink(random_recipe(0, number, 2), lambda r: build(r, skip), lambda p: "extract_slice" in p.text, 1)
        assert found.ops == 1, found.text


def test_the_body_of_a_callee_is_tried_alone():
    kind = TensorType((4,), "f32", (False,))
    text = f"""func.func private @f(%t0: {kind}) -> ({kind}) {{
  %t1 = arith.negf %t0 : {kind}
  return %t1 : {kind}
}}
func.func @main(%t2: {kind}) -> ({kind}) {{
  %t3 = func.call @f(%t2) : ({kind}) -> ({kind})
  return %t3 : {kind}
}}
"""
    program = Program(text, {}, 2, frozenset(), {f"%t{n}": kind for n in range(4)})
    assert any(one.ops == 1 and "negf" in one.text and "@f" not in one.text for one in smaller(program))


def scaled(factor, element="f32"):
    kind, multiply = f"tensor<4x{element}>", "mulf" if element == "f32" else "muli"
    body = f"%k = arith.constant dense<{factor}> : {kind}\n%y = arith.{multiply} %x, %k : {kind}\nreturn %y : {kind}"
    return main(f"(%x: {kind}) -> {kind}", body)


def test_floats_may_differ_within_a_tolerance_and_integers_may_not(invoke, tmp_path):
    (source := tmp_path / "in.mlir").write_text(scaled(1.0))
    (output := tmp_path / "out.mlir").write_text(bufferize(scaled(1.001)).output)
    statuses = [
        invoke("verify", str(source), str(output), *flags)[0] for flags in ([], ["--rtol=1e-4"], ["--rtol=1e-2"])
    ]
    assert statuses == [1, 1, 0]
    assert not verify(scaled(1.0), output.read_text(), tolerance=Tolerance(absolute=10)).problems
    assert verify(scaled(1, "i32"), bufferize(scaled(2, "i32")).output, tolerance=Tolerance(10, 10)).problems
