"""A seeded sample of benchmarks/against_jax.py, and the programs on which StableHLO's own lowering differs from JAX."""

import random
import sys

import pytest
from support import ROOT

pytest.importorskip("jax")
sys.path.insert(0, str(ROOT / "benchmarks"))
import against_jax
import jax_programs

PROGRAMS = {program.name: program for program in jax_programs.programs()}
MENDED = [
    "einsum i,i to int32/uint8",
    "einsum bij,bjk->bik to int32/uint8",
    "conv_nhwc_to_int32/uint8",
    "long_product/float16",
    "long_product/bfloat16",
    "long_sum/float16",
    "to_int32/float32",
    "to_uint8/float32",
    "max_pool_nhwc/uint8",
    "max_pool_overlapping_gradient/float32",
    "dynamic_slice_by/uint64",
]


@pytest.mark.parametrize("name", MENDED)
def test_a_mended_lowering_agrees_with_jax(name):
    assert against_jax.outcome(PROGRAMS[name]) == (against_jax.RIGHT, "")


def test_a_sample_of_types_and_edge_values_agrees_with_jax():
    outcomes = {name: against_jax.outcome(PROGRAMS[name]) for name in random.Random(0).sample(sorted(PROGRAMS), 16)}
    assert {name: found for name, found in outcomes.items() if found[0] != against_jax.RIGHT} == {}
