"""Ops that a user describes in a file."""

import re

import pytest
from support import ROOT, main

from bufferize import BufferizeError, Options, bufferize

DESCRIPTION = re.search(r"```toml\n(.*?)```", (ROOT / "docs/own-ops.md").read_text(), re.DOTALL)[1]


def with_ops(tmp_path, source, description=DESCRIPTION):
    (path := tmp_path / "acme.toml").write_bytes(description.encode())
    return bufferize(source, Options(ops=[path])).output


def scale(mark):
    return main(
        f"(%a: !v {mark}) -> !v",
        "%e = tensor.empty() : !v",
        '%r = "acme.scale"(%a, %e) {by = 2} : (!v, !v) -> !v',
        "return %r : !v",
    )


def test_a_pointwise_op_overwrites_only_a_writable_input(tmp_path):
    assert '"acme.scale"(%arg0, %arg0) {by = 2 : i64} : (memref<16xf32>, memref<16xf32>) -> ()' in with_ops(
        tmp_path, scale("WRITABLE")
    )
    assert '"acme.scale"(%arg0, %alloc)' in with_ops(tmp_path, scale(""))


def test_a_result_without_a_destination_is_appended_and_a_strided_input_is_copied(tmp_path):
    source = main(
        "(%a: !v, %n: index) -> !d",
        "%s = tensor.extract_slice %a[0] [%n] [2] : !v to !d",
        '%r = "acme.sort"(%s) : (!d) -> !d',
        "return %r : !d",
    )
    output = with_ops(tmp_path, source)
    assert re.search(r'"acme.sort_into"\(%alloc\w*, %alloc\w*\) : \(memref<\?xf32>, memref<\?xf32>\) -> \(\)', output)
    assert (output.count("memref.copy"), output.count("memref.dealloc")) == (1, 1)


def test_only_a_pure_op_is_dropped(tmp_path):
    source = main(
        "(%a: !v)", '%r = "acme.sort"(%a) : (!v) -> !v', '%s = "acme.scale"(%a, %a) : (!v, !v) -> !v', "return"
    )
    output = with_ops(tmp_path, source)
    assert "acme.sort_into" in output and "acme.scale" not in output


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    assert with_ops(tmp_path, scale(""), "\ufeff" + DESCRIPTION.replace("\n", "\r\n")) == with_ops(tmp_path, scale(""))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version = 1"),
        ("pure = true", "puer = true", "unknown key 'puer'"),
        ("pure = true", "pure = 1", "must be true or false"),
        ("destination = 1", "destination = 5", "operand 5, which is no tensor"),
        ("pointwise = [0]", "pointwise = ['a']", "operand 'a', which is no tensor"),
        ("results = [{ destination", "results = [{}, { destination", "describes 2 tensor results"),
        ('memref_name = "acme.sort_into"', 'memref_name = ""', "must have the form 'dialect.op'"),
        ("[ops.", "[[ops.", "cannot read the op file"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(BufferizeError, match=message):
        with_ops(tmp_path, scale(""), DESCRIPTION.replace(old, new, 1))
