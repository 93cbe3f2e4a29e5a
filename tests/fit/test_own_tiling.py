"""The tiling rules of the manual."""

import re

import pytest
from networks_to_fit import mlp
from support import ROOT, checked, main

from bufferize import BufferizeError, CheckError, Options, bufferize
from bufferize.testing import verify

BLOCKS = re.findall(r"```lisp\n(.*?)```", (ROOT / "docs" / "rules.md").read_text(encoding="utf-8"), re.DOTALL)
RULES = {name: text for text in BLOCKS for name in re.findall(r':name "(.*)"', text)}
OPS = """version = 1
[ops."acme.sort_rows"]
pure = true
strided = true
results = [{ like = 0 }]
"""
SORTED = main("""(%x: tensor<32x64xf32>) -> tensor<32xf32>
    %negated = arith.negf %x : tensor<32x64xf32>
    %sorted = "acme.sort_rows"(%negated) : (tensor<32x64xf32>) -> tensor<32x64xf32>
    %zeros = tensor.splat %f0 : tensor<32xf32>
    %r = linalg.reduce { arith.addf } ins(%sorted : tensor<32x64xf32>) outs(%zeros : tensor<32xf32>) dimensions = [1]
    return %r : tensor<32xf32>""")


def test_a_rule_carries_a_window_through_an_unknown_op(tmp_path):
    (ops := tmp_path / "acme.toml").write_text(OPS)
    options = {"ops": [ops], "memory_limit": 1500, "budget": 1}
    with pytest.raises(BufferizeError, match="found no plan"):
        bufferize(SORTED, Options(**options))
    options["rules"] = [RULES["my-sorted-rows"]]
    with pytest.raises(CheckError, match="my-sorted-rows"):
        bufferize(SORTED, Options(**options))
    result = bufferize(SORTED, Options(trust=["my-sorted-rows"], **options))
    assert result.statistics.peak_bytes <= 1500 and result.statistics.trusted == ("my-sorted-rows",)

    def as_copy(text, spelling):
        return re.sub(r'"acme.sort_rows"\((%\w+), (%\w+)\) : \((memref<.*?>), (memref<.*>)\) -> \(\)', spelling, text)

    copying = as_copy(result.output, r"memref.copy \1, \2 : \3 to \4")
    whole = re.sub(r'"acme.*', "tensor.cast %negated : tensor<32x64xf32> to tensor<32x64xf32>", SORTED)
    assert "acme" not in copying and not verify(whole, copying).problems


def test_one_file_holds_rules_of_all_kinds():
    rules = (
        "\n".join(RULES[name] for name in ("my-fill", "my-rows"))
        + """
      (rule ((= t (View (View x p) q)) (= q (Inverse p))) ((becomes t x)) :ruleset rewrites :name "undo")"""
    )
    ran = checked(mlp(), rules=[rules], without=["chains", "refill"], memory_limit=1024, budget=1)
    assert ran.statistics.rules_chosen["my-rows"] and ran.statistics.rules_fired["my-fill"] and ran.peak <= 1024
