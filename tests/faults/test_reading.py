"""What the bindings hide or refuse: complex constants, properties, data layouts and odd control flow."""

import numpy as np
import pytest
from support import bufferized, checked, main, spelled_out

from bufferize import BufferizeError, Options, bufferize
from bufferize.cli.one_shot import one_shot_options
from bufferize.testing import verify
from ir_bridge.execute import run

NUMBERS = np.arange(16, dtype=np.float32)


@pytest.mark.parametrize("count", [1, 3, 120])  # A splat, a list, and so many that MLIR prints them in hexadecimal.
def test_a_complex_constant_becomes_a_global(count):
    kind = f"tensor<{max(count, 3)}xcomplex<f64>>"
    listed = ", ".join(f"({n}.0, -2.5)" for n in range(count))
    source = main(
        f"(%x: complex<f64>) -> {kind}",
        f"%k = arith.constant dense<{listed if count == 1 else f'[{listed}]'}> : {kind}",
        f"%r = tensor.insert %x into %k[%c1] : {kind}",
        f"return %r : {kind}",
    )
    expected = np.arange(max(count, 3)) % count - 2.5j
    expected[1] = 7j
    np.testing.assert_equal(run(checked(source).output, [7j]), [expected])


QUANTIZED = "tensor<4x!quant.uniform<u8:f32, 0.25>>"


@pytest.mark.parametrize(
    "source",
    [
        f"\nfunc.func private @external({QUANTIZED})",
        f"\nfunc.func @same(%q: {QUANTIZED}) -> {QUANTIZED} {{ return %q : {QUANTIZED} }}",
    ],
)
def test_quantized_elements_in_a_signature_become_their_storage_type(source):
    assert "memref<4xi8>" in bufferize(source).output


def test_elements_that_no_memref_can_have_are_refused_at_their_op():
    with pytest.raises(BufferizeError, match=r"^<input>:2:1: error: .*invalid memref element type in memref<4x!async"):
        bufferize("\nfunc.func private @external(tensor<4x!async.token>)")


@pytest.mark.parametrize("zero", ["0 : i32", "0 : index", "0 : ui8", "0"])
def test_memory_space_zero_is_the_default_one(zero):
    source = main(
        "(%a: !v, %p: i1) -> !v",
        "%t = bufferization.alloc_tensor() copy(%a) SPACE : !v",
        "%r = arith.select %p, %a, %t : !v",
        "return %r : !v",
    )
    outputs = [bufferize(source.replace("SPACE", space)).output for space in (f"{{memory_space = {zero}}}", "")]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(("layout", "size"), [("index = 32 : i32", 4), ("#dlti.dl_entry<index, 16>", 2), ("", 8)])
def test_an_index_has_the_width_of_the_data_layout(layout, size):
    body = main(
        "(%n: index) -> (index, index)",
        "%a = tensor.splat %n : tensor<64xindex>",
        "%b = tensor.splat %c2 : tensor<64xindex>",
        "%u = tensor.insert %c3 into %a[%n] : tensor<64xindex>",
        "%w = tensor.insert %c5 into %b[%n] : tensor<64xindex>",
        "%k = tensor.extract %w[%n] : tensor<64xindex>",
        "%x = tensor.extract %u[%k] : tensor<64xindex>",
        "%y = tensor.extract %w[%x] : tensor<64xindex>",
        "%z = arith.addi %y, %n : index",
        "return %x, %z : index, index",
    )
    outcome = checked(f"module attributes {{dlti.dl_spec = #dlti.dl_spec<{layout}>}} {{ {body} }}", {0: "1"})
    assert outcome.statistics.peak_bytes == outcome.peak == 2 * 64 * size
    assert f"memref<{2 * 64 * size}xi8>" in outcome.output


PROPERTIES = '<{axis = 1 : i64, map = affine_map<(d0) -> (d0)>, set = affine_set<(d0) : (d0 >= 0)>, text = "}> (\\22"}>'


@pytest.mark.parametrize("options", [{}, {"emit": "analysis"}])
def test_ops_of_an_unknown_dialect_keep_their_properties(options, tmp_path):
    (described := tmp_path / "ops.toml").write_text('version = 1\n[ops."my.sort"]\nresults = [{ like = 0 }]')
    source = main(
        "(%a: !v) -> !v",
        f'%r = "my.sort"(%a) {PROPERTIES} ({{ "my.end"() <"plain"> : () -> () }}) {{note}} : (!v) -> !v',
        f'%s = "my.opaque"(%r, %c1) {PROPERTIES} : (!v, index) -> !v',
        '"my.graph"() ({ "my.jump"()[^next] <{far}> : () -> ()',
        '  ^next: "my.stop"() : () -> () }) : () -> ()',
        "return %s : !v",
    )
    output = bufferize(source, Options(ops=[described], allow_unknown_ops=True, **options)).output
    assert output.count(PROPERTIES) == 2 and "note}" in output
    assert '"my.end"() <"plain">' in output and '"my.jump"()[^bb1] <{far}>' in output


UPDATE = "%u = tensor.insert %f99 into %a[%c2] : !v"
ODD_BLOCKS = {
    "unreachable": f"cf.cond_br %p, ^good, ^bad\n^bad: ub.unreachable\n^good: {UPDATE}\nreturn %u : !v",
    "never reached": f"""{UPDATE}\ncf.br ^end(%u : !v)
        ^lost: %n = arith.negf %u : !v\ncf.cond_br %p, ^lost, ^end(%n : !v)
        ^end(%r: !v): return %r : !v""",
    "in a region": f"""%r = scf.execute_region -> !v {{ cf.cond_br %p, ^good, ^bad
        ^bad: ub.unreachable\n^lost: scf.yield %a : !v\n^good: {UPDATE}\nscf.yield %u : !v }}
        return %r : !v""",
    "affine symbol": """cf.cond_br %p, ^loop, ^end(%a : !v)
        ^loop: %n = tensor.extract %limit[] : tensor<index>
        %l = affine.for %i = 2 to %n iter_args(%t = %a) -> !v {
          %u = tensor.insert %f99 into %t[%i] : !v
          affine.yield %u : !v
        }
        cf.br ^end(%l : !v)
        ^end(%r: !v): return %r : !v""",
}


@pytest.mark.parametrize("name", ODD_BLOCKS)
def test_branches_that_mlir_cannot_lift_as_they_are(name):
    source = main("(%a: !v READ_ONLY, %p: i1, %limit: tensor<index>) -> !v", ODD_BLOCKS[name])
    (result,) = run(bufferized(source).output, [NUMBERS, True, np.array(3)])
    np.testing.assert_equal(result, np.where(NUMBERS == 2, 99, NUMBERS))


def test_a_function_that_never_returns_gets_memrefs_too():
    assert "(%arg0: memref<16xf32>) -> memref<16xf32>" in bufferized(main("(%a: !v) -> !v", "ub.unreachable")).output


def test_an_affine_loop_behind_a_branch_stays_one_if_it_can():
    body = ODD_BLOCKS["affine symbol"].replace("to %n", "to 3")
    assert "affine.for" in checked(main("(%a: !v, %p: i1, %limit: tensor<index>) -> !v", spelled_out(body))).output


def test_a_function_that_deallocates_a_tensor_frees_under_one_shots_options():
    source = main(
        "(%a: !v) -> f32",
        "%t = bufferization.alloc_tensor() copy(%a) : !v",
        "%x = tensor.extract %t[%c3] : !v",
        "bufferization.dealloc_tensor %t : !v",
        "return %x : f32",
    )
    output = bufferized(source, **one_shot_options("bufferize-function-boundaries")[0]).output
    assert output.count("memref.dealloc") == 1 and verify(source, output, engine="monitor").problems == []


def test_the_monitor_follows_a_bitcast_to_unsigned():
    source = main(
        "(%a: !v) -> tensor<16xui32>",
        "%r = tensor.bitcast %a : !v to tensor<16xui32>",
        "return %r : tensor<16xui32>",
    )
    assert checked(source).copied == 0
