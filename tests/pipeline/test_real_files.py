"""Files as users save them, files that are broken, and files past the limits."""

import shlex
import subprocess
import sys

import pytest
from support import EXAMPLES, example, main

from bufferize import BufferizeError, Options, bufferize
from ir_bridge.mlir.parse import DEEPEST_NESTING, MOST_OPS

TINY = example("tiny")
COMMAND = [sys.executable, "-c", "import sys, bufferize.cli; sys.exit(bufferize.cli.main())"]


def printed(*flags):
    return subprocess.run(["mlir-opt-22", *flags], input=TINY.encode(), capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    "saved",
    [
        lambda: TINY.replace("\n", "\r\n").encode(),
        lambda: TINY.replace("\n", "\r").encode(),
        lambda: TINY.encode("utf-8-sig"),
        lambda: TINY.rstrip().encode(),
        lambda: f"// Größe {{ ( [ <\n{TINY}// end".encode(),
        lambda: printed(),
        lambda: printed("--mlir-print-op-generic"),
        lambda: printed("--mlir-print-debuginfo"),
    ],
    ids=["crlf", "cr", "bom", "no-newline", "comments", "module", "generic", "location-aliases"],
)
def test_the_way_a_file_is_saved_changes_nothing(saved, invoke, tmp_path):
    (path := tmp_path / "my model.mlir").write_bytes(saved())
    assert invoke(path) == (0, bufferize(TINY).output, "")


def test_a_quoted_name_stays_a_name():
    name = '@"größe\\22) (panic \\22x"'
    assert bufferize(TINY.replace("@main", name)).output.split("\n")[2:] == bufferize(TINY).output.split("\n")[2:]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "the input is empty"),
        (b" \n// nothing\n", "the input is empty"),
        (TINY.encode()[:400], "error: "),
        (TINY.encode("utf-16"), "neither UTF-8 text nor MLIR bytecode"),
        (b"ML\xefR\x51future\0", "'future' is damaged, or of a version that the bundled MLIR cannot read"),
    ],
)
def test_a_broken_file_gets_one_error(contents, message, invoke):
    status, output, error = invoke(stdin=contents)
    assert (status, output, error.count("error:")) == (1, "", 1) and message in error


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ('%r = "torch.aten.relu"() : () -> !torch.vtensor<[2],f32>', "torch-backend-to-linalg"),
        (
            "%r = sparse_tensor.convert %a : !v to tensor<16xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>\n sparse_tensor.print %r : tensor<16xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>",
            "sparse tensors",
        ),
    ],
)
def test_an_earlier_dialect_is_refused_with_its_lowering(op, message):
    with pytest.raises(BufferizeError, match=message) as raised:
        bufferize(main("(%a: !v)", op, "return"))
    assert raised.value.location.line == 2


def test_bytecode_goes_out_and_in(invoke, tmp_path):
    assert invoke(EXAMPLES / "tiny.mlir", "--emit-bytecode", "-o", path := tmp_path / "tiny.mlirbc")[0] == 0
    assert path.read_bytes().startswith(b"ML\xefR")
    assert invoke(path) == (0, bufferize(TINY).output, "")


def test_bytecode_of_llvm_22_is_read_or_its_hint_converts_it(invoke, tmp_path):
    (path := tmp_path / "my model.mlirbc").write_bytes(printed("--emit-bytecode"))
    status, output, error = invoke(path)
    if status:
        assert "this bytecode is of LLVM version 22" in error
        subprocess.run(shlex.split(error.split("`")[1]), cwd=tmp_path, check=True)
        status, output, error = invoke(tmp_path / "text.mlir")
    assert (status, output, error) == (0, bufferize(TINY).output, "")


def test_many_aliases_side_by_side_are_within_the_limits():
    aliases = "".join(f'#place{n} = loc("model.py":{n}:1)\n' for n in range(3000))
    assert bufferize(aliases + TINY).output == bufferize(TINY).output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("linalg.elemwise_unary ins(%a : !v) outs(%a : !v) -> !v", "'linalg.elementwise'"),
        ("tensor.pack %a inner_dims_pos = [0] inner_tiles = [4] into %a : !v -> !v", "'linalg.pack'"),
        ("bufferization.to_memref %a : memref<16xf32>", "'bufferization.to_buffer'"),
        ("bufferization.to_tensor %b restrict : memref<16xf32>", "memref<…> to tensor<…>"),
    ],
)
def test_an_old_spelling_is_refused_with_the_present_one(old, new):
    with pytest.raises(BufferizeError) as error:
        bufferize(main("(%a: !v, %b: memref<16xf32>)", f"%r = {old}", "return"))
    assert new in error.value.hint


def test_parts_are_bufferized_apart_and_keep_their_lines(invoke, tmp_path):
    expected = bufferize(TINY).output
    assert invoke("--split-input-file", stdin=f"{TINY}// -----\r\n{TINY}".encode()) == (
        0,
        f"{expected}// -----\n{expected}",
        "",
    )
    broken = f"{TINY}// -----\nnonsense\n// -----\n{TINY}".encode()
    status, output, error = invoke("--split-input-file", stdin=broken)
    assert (status, output.count("func.func")) == (1, 2) and error.startswith(
        f"<stdin>:{len(TINY.splitlines()) + 2}:1:"
    )
    assert invoke("--split-input-file", "-o", tmp_path / "out.mlir", stdin=broken)[0] == 1
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_ends_quietly():
    process = subprocess.Popen([*COMMAND, EXAMPLES / "cnn.mlir"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def nested(depth):
    lines = [f"%r{n} = scf.for %i{n} = %c0 to %n step %c1 iter_args(%a{n + 1} = %a{n}) -> !v {{" for n in range(depth)]
    lines += [f"%r{depth} = tensor.insert %f1 into %a{depth}[%c0] : !v"]
    lines += [f"scf.yield %r{n + 1} : !v }}" for n in reversed(range(depth))]
    return main("(%a0: !v, %n: index) -> !v", *lines, "return %r0 : !v")


def test_deep_nests_and_long_chains_need_no_recursion():
    assert bufferize(nested(200), Options(strategy="greedy")).statistics.allocations == 0
    count = 3000
    views = [
        f"%v{n + 1} = tensor.extract_slice %v{n}[1] [{count - n}] [1] : tensor<{count - n + 1}xf32> to tensor<{count - n}xf32>"
        for n in range(count)
    ]
    source = main(
        f"(%v0: tensor<{count + 1}xf32>) -> f32",
        *views,
        f"%r = tensor.extract %v{count}[%c0] : tensor<1xf32>",
        "return %r : f32",
    )
    assert f"memref.subview %arg0[{count}] [1] [1]" in bufferize(source).output


@pytest.mark.parametrize(
    "source",
    [
        lambda: nested(DEEPEST_NESTING + 1),
        lambda: "module {" * 100_000,
        lambda: "%x = arith.constant 0 : i1\n" * (MOST_OPS + 1),
        lambda: '"acme.tick"() : () -> ()\n' * (MOST_OPS + 1) + "no MLIR, so it was not parsed",
        lambda: 'cf.assert %c, "" ' * (MOST_OPS + 1),
        lambda: "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(50_000)),
        lambda: "!t0 = i1 " + "".join(f"!t{n + 1} = {'tuple<' * 500}!t{n}{'>' * 500} " for n in range(100)),
    ],
    ids=["regions", "brackets", "ops", "no-results", "one-line", "attribute-aliases", "type-aliases"],
)
def test_input_past_a_limit_is_refused(source):
    with pytest.raises(BufferizeError, match="exceeds the limit"):
        bufferize(source())


def test_sizes_past_2_to_the_63_do_not_overflow():
    kind = f"tensor<{2**31}x{2**31}xf64>"
    source = main(
        f"(%a: {kind}, %x: f64) -> ({kind}, {kind})",
        f"%b = tensor.insert %x into %a[%c0, %c0] : {kind}",
        f"%c = tensor.insert %x into %a[%c1, %c1] : {kind}",
        f"return %b, %c : {kind}, {kind}",
    )
    statistics = bufferize(source).statistics
    assert (
        statistics.copied_bytes == statistics.peak_bytes == 2**65 and 2**65 < statistics.lower_bound <= statistics.cost
    )
