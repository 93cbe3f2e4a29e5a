"""Seeded samples of benchmarks/onnx_nodes.py and benchmarks/onnx_sweep.py."""

import random
import sys

import pytest
from support import ROOT

pytest.importorskip("onnx")
sys.path.insert(0, str(ROOT / "benchmarks"))
import onnx_nodes
import onnx_sweep


def test_onnx_s_own_node_tests_are_right_or_refused_by_name():
    modules = random.Random(0).sample(onnx_nodes.modules(), 16)
    cases = [case for case in onnx_nodes.plain_cases(modules) if len(case.model.graph.node) == 1]
    verdicts = {case.name: onnx_nodes.verdict(case) for case in random.Random(0).sample(cases, 16)}
    assert {name: why for name, (kind, why) in verdicts.items() if kind not in ("right", "refused")} == {}
    assert sum(kind == "right" for kind, _ in verdicts.values()) >= 10


@pytest.mark.parametrize(
    "operator",
    ["Cast", "Clip", "Conv", "ConvTranspose", "GRU", "LayerNormalization", "MatMulInteger", "Mod", "NonMaxSuppression", "Pad", "QLinearConv", "QLinearMatMul", "QuantizeLinear", "Resize", "Slice", "TopK"],
)  # fmt: skip
def test_a_random_use_agrees_with_the_reference(operator):
    kind, details = onnx_sweep.verdict(operator, 0)
    assert kind == "right", details
