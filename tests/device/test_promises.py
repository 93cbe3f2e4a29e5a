"""What the user asked for and cannot have is an error, and what the user vouches for is taken."""

import json

import pytest
from support import checked, function, main

from bufferize import BufferizeError, Options, UsageError, bufferize
from bufferize.cli import main as command
from ir_bridge.ir.errors import CheckError

PASSED = {"workspace_arg": True, "results_to_out_params": True, "budget": 0}
B = "memref<16xf32>"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (main(f"(%m: {B})", f"memref.dealloc %m : {B}\nreturn"), "own 'memref.dealloc'"),
        (main(f"() -> {B}", f"%m = memref.alloc() : {B}\nreturn %m : {B}"), "own 'memref.alloc'"),
        (
            "func.func private @outside() -> tensor<16xf32>\n"
            + main(
                "() -> f32", "%t = func.call @outside() : () -> !v\n%w = tensor.extract %t[%c1] : !v\nreturn %w : f32"
            ),
            "the external 'outside' returns it",
        ),
        (
            function(
                "@work(%v: f32) -> f32",
                "%s = tensor.splat %v : !v\n%t = math.absf %s : !v\n%w = tensor.extract %t[%c1] : !v\nreturn %w : f32",
            )
            + main("(%v: f32) -> f32", "%w = func.call @work(%v) : (f32) -> f32\nreturn %w : f32"),
            "'work' takes none",
        ),
        (main("(%x: !v) -> !v", '%t = "acme.new"(%x) : (!v) -> !v\nreturn %t : !v'), "'acme.new' stays on tensors"),
    ],
)
def test_an_allocation_or_a_free_beside_a_workspace_is_an_error(source, cause):
    with pytest.raises(BufferizeError, match=cause):
        bufferize(source, Options(**PASSED, allow_unknown_ops="acme" in source))


def test_no_limit_is_promised_for_what_one_shot_allocates():
    with pytest.raises(UsageError, match="leaves the allocations to One-Shot"):
        Options(emit="tensor", memory_limit=1024)


NAMED = "(%s: !d {tf.aliasing_output = 0 : i32}, %x: !d, %k: index) -> !d"
GROWN = "tensor.concat dim(0) %s, %x : (!d, !d) -> !d"
LOOP = "%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %s) -> !d {{\n%u = {}\nscf.yield %u : !d\n}}"


@pytest.mark.parametrize(
    "body",
    [
        f"%r = {GROWN}",
        "%r = tensor.extract_slice %s[1] [%k] [1] : !d to !d",
        "%r = math.absf %x : !d",
        LOOP.format(GROWN.replace("%s", "%t")),
    ],
)
def test_a_state_that_may_change_its_size_is_refused(body):
    with pytest.raises(BufferizeError, match="cannot leave result 0 in argument 0: its dimension 0"):
        bufferize(main(NAMED, body, "return %r : !d"), Options(state_in_place=True))


def test_a_state_that_is_found_by_its_loop_must_keep_its_size_too():
    source = main("(%s: !d, %x: !d) -> !d", LOOP.format(GROWN.replace("%s", "%t")), "return %r : !d")
    with pytest.raises(BufferizeError, match="cannot leave result 0"):
        bufferize(source, Options(state_in_place=True, donate=[0]))


@pytest.mark.parametrize(
    "body",
    [
        "%r = arith.addf %x, %s : !d",
        LOOP.format("tensor.insert %f1 into %t[%i] : !d"),
        "%r = func.call @step(%s) : (!d) -> !d",
        "%n = tensor.dim %s, %c0 : !d\n%r = tensor.extract_slice %x[0] [%n] [1] : !d to !d",
    ],
)
def test_a_dynamic_state_that_keeps_its_size_stays_in_place(body):
    step = function("private @step(%s: !d) -> !d", "%r = math.absf %s : !d\nreturn %r : !d") * ("@step" in body)
    output = bufferize(step + main(NAMED, body, "return %r : !d"), Options(state_in_place=True)).output
    assert output.count("bufferize.state") == 1 and "return %" not in output


@pytest.mark.parametrize(
    "destination",
    [
        "%d = tensor.cast %a : !v to !v",
        "%d = arith.constant dense<1.0> : !v",
        "%d = tensor.extract_slice %b[1, 0] [1, 16] [1, 1] : !m to !v",
        f"%d = bufferization.to_tensor %m restrict : {B} to !v",
        "%d = arith.select %p, %a, %x : !v",
    ],
)
def test_copy_before_write_gives_a_read_only_destination_a_new_buffer(destination):
    source = main(
        f"(%x: !v, %a: !v READ_ONLY, %b: !m READ_ONLY, %m: {B}, %p: i1) -> (!v, !v)",
        destination,
        "%r = bufferization.materialize_in_destination %x in %d : (!v, !v) -> !v",
        "return %r, %d : !v, !v",
    )
    assert checked(source, strategy="copy-before-write").copied > 0


def test_in_one_shots_place_the_output_is_safe_for_fusion(tmp_path, capsys):
    (path := tmp_path / "in.mlir").write_text(
        main(
            "(%a: !m, %b: !m) -> (tensor<256xf32>, !m)",
            "%x = math.absf %a : !m\n%flat = tensor.collapse_shape %x [[0, 1]] : !m into tensor<256xf32>",
            "%y = arith.mulf %flat, %flat : tensor<256xf32>\n%z = arith.addf %x, %b : !m",
            "return %y, %z : tensor<256xf32>, !m",
        )
    )

    def output(*flags):
        assert command([str(path), "--one-shot-bufferize=bufferize-function-boundaries", *flags]) == 0
        return capsys.readouterr().out

    assert output() == output("--fusion-safe") and "no_inline" in output()
    assert "no_inline" not in output("--no-fusion-safe")


SKIPS = '(rule ((operand t 0 x)) ((becomes t x)) :ruleset rewrites :name "skips")'
ABSOLUTE = main("(%x: !v) -> !v", "%r = math.absf %x : !v\nreturn %r : !v")


def test_a_trusted_rule_is_taken_even_if_it_is_refuted_and_the_figures_say_so(tmp_path, capsys):
    with pytest.raises(CheckError, match="your rule 'skips'"):
        bufferize(ABSOLUTE, Options(rules=[SKIPS]))
    (source := tmp_path / "in.mlir").write_text(ABSOLUTE)
    (rules := tmp_path / "own.egg").write_text(SKIPS)
    flags = [str(source), "--rules", str(rules), "--trust", "skips", "--strict"]
    assert command([*flags, "--stats"]) == 0
    printed = capsys.readouterr()
    assert "absf" not in printed.out and "rule 'skips' is trusted" in printed.err
    assert command([*flags, "--stats=json"]) == 0
    assert json.loads(capsys.readouterr().err)["trusted"] == ["skips"]


def test_trust_in_one_rule_covers_no_other():
    idle = '(rule ((operand t 99 x)) ((becomes t x)) :ruleset rewrites :name "idle")'
    with pytest.raises(CheckError, match="your rule 'skips'"):
        bufferize(ABSOLUTE, Options(rules=[SKIPS + idle], trust=["idle"]))


@pytest.mark.parametrize("name", ["skip", "copy"])
def test_only_a_rule_of_the_users_can_be_trusted(name):
    with pytest.raises(UsageError, match="no rule of yours"):
        bufferize(ABSOLUTE, Options(rules=[SKIPS], trust=[name]))
