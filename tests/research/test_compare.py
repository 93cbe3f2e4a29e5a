import pytest
from support import HALF, example, main
from tiny_programs import SHARED

from bufferize import BufferizeError, cli
from bufferize.research import compare

DYNAMIC = main("(%a: !d READ_ONLY) -> !d", "%0 = tensor.insert %f1 into %a[%c0] : !d\nreturn %0 : !d")


def test_each_contender_is_counted_as_it_runs():
    rows = {(one.tool, one.strategy): one for one in compare(example("heat_stencil")).contenders}
    assert [tool for tool, _ in rows] == ["bufferize"] * 3 + ["one-shot"] * 4
    assert all(one.notes == () for one in rows.values())
    assert rows["bufferize", "optimal"].counts.copied_bytes < rows["one-shot", "bottom-up"].counts.copied_bytes


def test_the_counts_follow_the_given_shape():
    assert {one.counts.copied_bytes for one in compare(DYNAMIC, inputs={0: "16"}).contenders} == {2 * HALF}


def test_a_refusal_by_one_shot_is_a_row():
    body = """
      %t = bufferization.to_tensor %m : memref<8xf32> to !h
      %x = tensor.extract %t[%c0] : !h
      return %x : f32
    """
    source = main("(%m: memref<8xf32>) -> f32", body)  # One-Shot's analysis demands `restrict`.
    theirs = [one for one in compare(source).contenders if one.strategy == "bottom-up"]
    assert [(one.counts, one.notes[0].split(":")[0]) for one in theirs] == [(None, "refused")]


def test_one_of_several_functions_must_be_named():
    source = SHARED.replace("@main", "@first") + DYNAMIC.replace("@main", "@second")
    with pytest.raises(BufferizeError, match="--function: first, second"):
        compare(source)
    with pytest.raises(BufferizeError, match="did you mean 'second'"):
        compare(source, function="secnd")


def test_the_command_prints_a_row_for_each(tmp_path, capsys):
    (source := tmp_path / "in.mlir").write_text(SHARED)
    assert cli.main(["compare", str(source)]) == 0
    _, *rows = capsys.readouterr().out.splitlines()
    assert len(rows) == 7
    assert rows[0].split() == ["bufferize", "optimal", "64", "96", "3", "96"]
