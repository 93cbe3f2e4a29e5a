import json

import pytest
from support import HALF, example, main
from tiny_programs import CALLS, SHARED, TINY, TRADE

from bufferize import Options, Weights, bufferize, cli
from bufferize.research import explain
from bufferize.testing import verify


def copies(explanation):
    return [entry for entry in explanation.entries if entry.kind == "copy"]


def line_of(source, text):
    return next(number for number, line in enumerate(source.splitlines(), 1) if text in line)


@pytest.mark.parametrize("source", [*TINY.values(), CALLS, example("heat_stencil")], ids=[*TINY, "calls", "stencil"])
@pytest.mark.parametrize("strategy", ["optimal", "copy-before-write"])
def test_the_copies_add_up_to_those_of_a_run(source, strategy):
    found = explain(source, Options(strategy=strategy))
    (report,) = verify(source, found.output, engine="monitor", runs=1).reports
    assert sum(entry.bytes for entry in copies(found)) == found.statistics.copied_bytes == report.copied_bytes
    assert [entry.bytes for entry in found.entries] == sorted((entry.bytes for entry in found.entries), reverse=True)
    assert all(entry.rules and entry.reason for entry in found.entries)


def test_a_conflict_names_the_definition_the_write_and_the_read():
    (entry,) = [entry for entry in copies(explain(SHARED, name="in.mlir")) if entry.conflict]
    sites = (entry.conflict.definition, entry.conflict.write, entry.conflict.read)
    assert [site.op for site in sites] == ["linalg.exp", "tensor.insert", "func.return"]
    assert [site.location.line for site in sites] == [line_of(SHARED, text) for text in ("%1 =", "%2 =", "return")]
    assert entry.site.location.file == "in.mlir"
    assert entry.suggestion is None


def test_a_valid_alternative_has_the_price_that_pinning_it_gives():
    options = Options(cost=Weights(copied=1, peak=1000))
    found = explain(TRADE, options)
    (best, *_), cost = copies(found)[0].alternatives, found.statistics.cost
    assert (best.obstacle, best.tested) == ("", True)
    assert bufferize(TRADE, Options(cost=options.cost, pin=[best.pin])).statistics.cost == cost + best.extra_cost


PADDED = main(
    "(%a: !h) -> !h",
    """
  %e = tensor.empty() : !h
  %x = linalg.exp ins(%a : !h) outs(%e : !h) -> !h
  %0 = tensor.pad %x nofold low[0] high[0] {
  ^bb0(%i: index):
    tensor.yield %f0 : f32
  } : !h to !h
  return %0 : !h
""",
)
FOREIGN = main(
    "(%m: memref<8xf32>, %i: index) -> f32",
    """
  %t = bufferization.to_tensor %m restrict : memref<8xf32> to !h
  %0 = tensor.insert %f1 into %t[%c0] : !h
  %x = tensor.extract %0[%i] : !h
  return %x : f32
""",
)


@pytest.mark.parametrize(
    ("source", "words", "old", "new"),
    [
        (SHARED, "mark argument 0", "writable = false", "writable = true"),
        (PADDED, "remove 'nofold'", "nofold", ""),
        (FOREIGN, "add 'writable'", "restrict", "restrict writable"),
    ],
    ids=["argument", "nofold", "to_tensor"],
)
def test_a_suggestion_saves_what_it_says(source, words, old, new):
    found = explain(source)
    (suggestion,) = [entry.suggestion for entry in copies(found) if entry.suggestion]
    assert suggestion.change.startswith(words)
    after = bufferize(source.replace(old, new)).statistics.copied_bytes
    assert found.statistics.copied_bytes - after == suggestion.saved_copied_bytes == HALF


def test_a_change_that_does_not_help_is_not_suggested():
    body = """
      %0 = tensor.insert %f1 into %a[%c0] : !h
      return %0, %a : !h, !h
    """
    (entry,) = copies(explain(main("(%a: !h READ_ONLY) -> (!h, !h)", body)))
    assert entry.suggestion is None


def test_a_copy_that_a_pin_causes_names_the_pin():
    found = explain(SHARED, Options(pin=["main/8.1/arrival=copy"]))
    (entry,) = [entry for entry in copies(found) if entry.identifier == "main/8.1/arrival"]
    assert "--pin main/8.1/arrival=copy" in entry.reason


def test_the_command_prints_text_and_json(tmp_path, capsys):
    (source := tmp_path / "in.mlir").write_text(SHARED)
    assert cli.main(["explain", str(source), "--only=copy"]) == 0
    text = capsys.readouterr().out
    assert text.startswith("2 copies of 64 bytes")
    assert f"{source}:{line_of(SHARED, '%2 =')}:8: copy of 32 bytes" in text
    assert "tested, it saves 32 bytes copied" in text
    assert cli.main(["explain", str(source), "--top=1", "--json"]) == 0
    assert [entry["bytes"] for entry in json.loads(capsys.readouterr().out)["entries"]] == [HALF]
