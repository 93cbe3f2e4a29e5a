"""Under One-Shot's option string: signatures, ops that stay on tensors, and what may follow in a pipeline."""

import re
import subprocess

import pytest
from support import example, function, main, spelled_out

from bufferize import BufferizeError, Options, bufferize
from bufferize.cli.one_shot import one_shot_options
from bufferize.testing import verify

BOUNDARIES = "bufferize-function-boundaries"
DENSE = f"{BOUNDARIES} function-boundary-type-conversion=identity-layout-map"
UPDATE = main("(%a: !v WRITABLE) -> !v", "%r = tensor.insert %f1 into %a[%c0] : !v", "return %r : !v")
CALLS = (
    UPDATE.replace("@main", "private @update")
    + spelled_out("func.func private @external(!d)\n")
    + main(
        "(%a: !v, %b: !d, %s: tensor<f32>) -> (!v, tensor<f32>)",
        "%r = call @update(%a) : (!v) -> !v",
        "call @external(%b) : (!d) -> ()",
        "return %r, %s : !v, tensor<f32>",
    )
)


def mlir_opt(text, *flags):
    done = subprocess.run(
        ["mlir-opt-22", "--allow-unregistered-dialect", *flags], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + text
    return done.stdout


def ours(source, option_string):
    return mlir_opt(bufferize(source, Options(**one_shot_options(option_string)[0])).output)


def signatures(text):
    return re.findall(
        r"function_type = (.*?), (?:res_attrs = .*, )?sym_name", mlir_opt(text, "--mlir-print-op-generic")
    )


@pytest.mark.parametrize(
    "options", ["", DENSE, f"{BOUNDARIES} function-boundary-type-conversion=fully-dynamic-layout-map"]
)
def test_signatures_are_one_shots(options):
    theirs = signatures(mlir_opt(CALLS, f"--one-shot-bufferize={options}"))
    assert len(theirs) == 3 and signatures(ours(CALLS, options)) == theirs


def test_inferred_layouts_are_dynamic_for_arguments_and_exact_for_results():
    assert "-> memref<8x8xf32> {" in (output := ours(example("tiny"), BOUNDARIES))
    assert "%arg0: memref<4x8xf32, strided<[?, ?], offset: ?>>" in output and "dealloc" not in output


@pytest.mark.parametrize(
    ("options", "layout"), [("", ", strided<[?], offset: ?>"), ("unknown-type-conversion=identity-layout-map", "")]
)
def test_without_boundaries_a_writable_argument_is_only_read(options, layout):
    output = ours(UPDATE, options)
    assert f"bufferization.to_buffer %arg0 read_only : tensor<16xf32> to memref<16xf32{layout}>" in output
    assert re.search(r"memref.store %\w+, %alloc\[", output) and "bufferization.to_tensor %alloc" in output


@pytest.mark.parametrize("name", ["tiny", "heat_stencil", "leapfrog", "tiled_matmul"])
@pytest.mark.parametrize("options", ["", f"{BOUNDARIES} dialect-filter=linalg", "dialect-filter=scf,tensor,arith"])
def test_what_is_left_on_tensors_can_be_bufferized_later(name, options):
    partial = ours(example(name), options)
    assert "tensor<" in partial
    assert (
        verify(example(name), bufferize(partial, Options(dealloc=False)).output, allow_leaks=True, runs=1).problems
        == []
    )


UNKNOWN = main(
    "(%a: !v) -> (!v, !v)",
    "%x = math.exp %a : !v",
    '%y = "acme.shuffle"(%x) {seed = 3} : (!v) -> !v',
    '%z = "acme.shuffle"(%y) : (!v) -> !v',
    "%u = tensor.insert %f1 into %x[%c0] : !v",
    "%w = tensor.insert %f1 into %z[%c0] : !v",
    "return %u, %w : !v, !v",
)


def test_an_unknown_op_keeps_its_operand_and_its_result_intact():
    output = ours(UNKNOWN, f"{DENSE} allow-unknown-ops")
    assert "{seed = 3 : i64} : (tensor<16xf32>) -> tensor<16xf32>" in output
    assert (output.count("to_tensor"), output.count("to_buffer"), output.count("memref.copy")) == (1, 1, 2)
    with pytest.raises(BufferizeError, match=r"'acme\.shuffle'"):
        ours(UNKNOWN, DENSE)


def test_tensor_code_inside_an_unknown_op_is_bufferized():
    source = main(
        "(%a: !v) -> !v",
        '%r = "acme.repeat"(%a) ({',
        "^bb0(%t: !v):",
        "  %u = tensor.insert %f1 into %t[%c0] : !v",
        '  "acme.next"(%u) : (!v) -> ()',
        "}) : (!v) -> !v",
        "return %r : !v",
    )
    output = ours(source, f"{BOUNDARIES} allow-unknown-ops")
    assert "memref.store" in output and "tensor.insert" not in output and '"acme.next"' in output


def test_an_unknown_op_in_a_loop_never_gets_the_carried_buffer():
    source = main(
        "(%a: !v WRITABLE, %n: index) -> !v",
        "%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !v {",
        "  %u = tensor.insert %f1 into %t[%i] : !v",
        '  "acme.keep"(%u) : (!v) -> ()',
        "  scf.yield %u : !v",
        "}",
        "return %r : !v",
    )
    assert "bufferization.to_tensor %alloc" in ours(source, f"{DENSE} allow-unknown-ops")


def test_copy_before_write_applies_to_the_named_functions_only():
    source = UPDATE + UPDATE.replace("@main", "@other")
    first, second = ours(source, f"{DENSE} no-analysis-func-filter=other").split("@other")
    assert "memref.copy" not in first and "memref.copy" in second
    assert ours(source, f"{DENSE} copy-before-write").count("memref.copy") == 2


@pytest.mark.parametrize("alignment", [0, 256])
def test_buffer_alignment(alignment):
    found = re.findall(r"alignment = (\d+)", ours(example("cnn"), f"{BOUNDARIES} buffer-alignment={alignment}"))
    assert set(found) == ({str(alignment)} if alignment else set())


def test_memory_spaces_come_from_encodings_or_must_be_given():
    kind = "tensor<4xf32, 3>"
    source = function(
        f"@main(%a: {kind}) -> {kind}",
        f"%e = tensor.empty() : {kind}",
        f"%r = linalg.exp ins(%a : {kind}) outs(%e : {kind}) -> {kind}",
        f"return %r : {kind}",
    )
    assert "(%arg0: memref<4xf32, 3>) -> memref<4xf32, 3>" in ours(source, f"{DENSE} use-encoding-for-memory-space")
    assert "(%arg0: memref<4xf32>) -> memref<4xf32>" in ours(source, DENSE)
    with pytest.raises(BufferizeError, match=r"2:\d+: error: .*could not infer its memory space"):
        ours(source, f"{DENSE} must-infer-memory-space")


def test_a_loop_yields_a_new_allocation_only_if_that_is_allowed():
    growing = main(
        "(%a: !d, %n: index) -> !d",
        "%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !d {",
        "  %u = tensor.concat dim(0) %t, %t : (!d, !d) -> !d",
        "  scf.yield %u : !d",
        "}",
        "return %r : !d",
    )
    assert "scf.yield %alloc" in ours(growing, f"{DENSE} allow-return-allocs-from-loops")
    with pytest.raises(BufferizeError, match="new allocation"):
        ours(growing, DENSE)


def test_parallel_iterations_share_a_buffer_only_unchecked():
    source = main(
        "(%a: !v, %scratch: !h WRITABLE) -> !v",
        "%r = scf.forall (%i) in (2) shared_outs(%o = %a) -> !v {",
        "  %s = linalg.fill ins(%f1 : f32) outs(%scratch : !h) -> !h",
        "  %x = tensor.extract %s[%i] : !h",
        "  %p = tensor.from_elements %x : tensor<1xf32>",
        "  scf.forall.in_parallel { tensor.parallel_insert_slice %p into %o[%i] [1] [1] : tensor<1xf32> into !v }",
        "}",
        "return %r : !v",
    )
    assert "memref.alloc" in ours(source, DENSE)
    assert "memref.alloc" not in ours(source, f"{DENSE} check-parallel-regions=false")


PICK = main(
    "(%a: !v, %p: i1) -> f32",
    "%x = math.exp %a : !v",
    "%y = math.sin %a : !v",
    "%r = arith.select %p, %x, %y : !v",
    "%s = tensor.extract %r[%c1] : !v",
    "return %s : f32",
)


@pytest.mark.parametrize(
    "source", [PICK, *map(example, ["cnn", "heat_stencil", "leapfrog"])], ids=["select", "cnn", "stencil", "leapfrog"]
)
def test_mlirs_deallocation_can_follow(source):
    freed = mlir_opt(ours(source, DENSE), "--buffer-deallocation-pipeline", "--convert-bufferization-to-memref")
    assert verify(source, freed, runs=1).problems == []


def test_a_buffer_that_reaches_a_select_stays_outside_the_arena():
    assert "memref.view" in bufferize(PICK).output and "memref.view" not in ours(PICK, DENSE)


def test_the_flag_takes_no_file_name_and_plain_flags_override_it(invoke):
    status, output, notes = invoke("--one-shot-bufferize", "-", stdin=UPDATE.encode())
    assert (status, notes) == (0, "") and "to_tensor" in output
    words = [f"--one-shot-bufferize={BOUNDARIES} analysis-heuristic=top-down", "--boundary-layout=identity"]
    status, output, notes = invoke(*words, stdin=UPDATE.encode())
    assert status == 0 and "%arg0: memref<16xf32>)" in output and "no effect" in notes
    status, _, error = invoke("--one-shot-bufferize=alow-unknown-ops", stdin=UPDATE.encode())
    assert status == 2 and "allow-unknown-ops" in error


def test_a_plain_flag_overrides_the_string_also_with_its_default_value(invoke):
    string = f"--one-shot-bufferize={BOUNDARIES} copy-before-write buffer-alignment=16"
    assert "memref.copy" not in invoke(string, "--strategy=optimal", stdin=UPDATE.encode())[1]
    assert "alignment = 64" in invoke(string, "--alignment=64", stdin=UPDATE.encode())[1]


@pytest.mark.parametrize("option", ["copy-before-write", "no-analysis-func-filter=main"])
def test_without_analysis_a_loop_may_yield_an_allocation(option):
    source = main(
        "(%a: !v) -> !v",
        "%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%t = %a) -> !v {",
        "  %u = tensor.insert %f1 into %t[%i] : !v",
        "  scf.yield %u : !v",
        "}",
        "return %r : !v",
    )
    assert "scf.yield %alloc" in mlir_opt(source, f"--one-shot-bufferize={DENSE} {option}")
    assert verify(source, ours(source, f"{DENSE} {option}"), runs=1, allow_leaks=True).problems == []


def test_a_parallel_loop_that_stays_on_tensors_keeps_its_insertions():
    source = main(
        "(%a: !v, %b: !v, %k: !v) -> (!v, !v)",
        "%r:2 = scf.forall (%i) in (16) shared_outs(%o = %a, %p = %b) -> (!v, !v) {",
        "  %x = tensor.extract_slice %k[%i] [1] [1] : !v to tensor<1xf32>",
        "  %y = tensor.from_elements %f1 : tensor<1xf32>",
        "  scf.forall.in_parallel {",
        "    tensor.parallel_insert_slice %y into %o[%i] [1] [1] : tensor<1xf32> into !v",
        "    tensor.parallel_insert_slice %x into %p[%i] [1] [1] : tensor<1xf32> into !v",
        "  }",
        "}",
        "return %r#0, %r#1 : !v, !v",
    )
    partial = ours(source, "dialect-filter=tensor")
    assert partial.count("tensor.parallel_insert_slice") == 2 and "tensor.extract_slice" not in partial
    assert verify(source, bufferize(partial, Options(dealloc=False)).output, allow_leaks=True, runs=1).problems == []
