"""One-Shot's option string, read as `mlir-opt-22` reads it."""

import subprocess

import pytest

from bufferize.cli.one_shot import one_shot_options
from bufferize.options import Options, UsageError

ALLOCATES = (
    "func.func @f(%s: f32) -> tensor<4xf32> {\n%0 = tensor.splat %s : tensor<4xf32>\nreturn %0 : tensor<4xf32>\n}"
)
DEFAULTS = one_shot_options("")[0]


def upstream(text, source=ALLOCATES):
    command = ["mlir-opt-22", f"--one-shot-bufferize={text}", "--dump-pass-pipeline"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def as_upstream_prints_it(text):
    done = upstream(text, "module {}")
    assert done.returncode == 0, done.stderr
    return done.stderr.partition("one-shot-bufferize{")[2].splitlines()[0].removesuffix("}")


def test_the_defaults():
    assert one_shot_options("") == (
        {
            "dealloc": False,
            "alignment": 64,
            "strategy": "optimal",
            "function_boundaries": False,
            "boundary_layout": "inferred",
            "unknown_layout": "dynamic",
            "allow_unknown_ops": False,
            "dialects": (),
            "copy_before_write_in": (),
            "must_infer_memory_space": False,
            "encoding_as_memory_space": False,
            "allocs_from_loops": False,
            "check_parallel_regions": True,
            "emit": "memref",
            "print_conflicts": False,
        },
        [],
    )


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("", {}),
        ("  allow-unknown-ops   copy-before-write ", {"allow_unknown_ops": True, "strategy": "copy-before-write"}),
        ("allow-unknown-ops=TRUE check-parallel-regions=0", {"allow_unknown_ops": True, "check_parallel_regions": False}),
        ("allow-unknown-ops= must-infer-memory-space=1", {"allow_unknown_ops": True, "must_infer_memory_space": True}),
        ("allow-unknown-ops allow-unknown-ops=False", {}),
        ("allow-return-allocs-from-loops use-encoding-for-memory-space", {"allocs_from_loops": True, "encoding_as_memory_space": True}),
        ("buffer-alignment=0", {"alignment": 0}),
        ("buffer-alignment=0x20", {"alignment": 32}),
        ("buffer-alignment=020", {"alignment": 16}),
        ("buffer-alignment=4 buffer-alignment={ 8 }", {"alignment": 8}),
        ("function-boundary-type-conversion='identity-layout-map'", {"boundary_layout": "identity"}),
        ("function-boundary-type-conversion=fully-dynamic-layout-map unknown-type-conversion=identity-layout-map", {"boundary_layout": "dynamic", "unknown_layout": "identity"}),
        ("dialect-filter=", {}),
        ("dialect-filter=tensor,linalg dialect-filter=scf", {"dialects": ("tensor", "linalg", "scf")}),
        ("dialect-filter={tensor, linalg}", {"dialects": ("tensor", "linalg")}),
        ('dialect-filter="tensor,linalg"', {"dialects": ("tensor", "linalg")}),
        ("bufferize-function-boundaries no-analysis-func-filter=f,'a b',{c}", {"function_boundaries": True, "copy_before_write_in": ("f", "a b", "c")}),
        ("test-analysis-only print-conflicts", {"emit": "analysis", "print_conflicts": True}),
    ],
)  # fmt: skip
def test_a_string_means_what_it_means_upstream(text, changes):
    assert one_shot_options(text) == (DEFAULTS | changes, [])
    assert one_shot_options(as_upstream_prints_it(text))[0] == DEFAULTS | changes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print-conflicts", "needs 'test-analysis-only'"),
        ("dump-alias-sets", "needs 'test-analysis-only'"),
        ("no-analysis-func-filter=f", "needs 'bufferize-function-boundaries'"),
        ("copy-before-write test-analysis-only", "exclude each other"),
        ("must-infer-memory-space use-encoding-for-memory-space", "exclude each other"),
        ("unknown-type-conversion=infer-layout-map", "must be one of identity-layout-map, fully-dynamic-layout-map"),
        ("function-boundary-type-conversion=identity", "must be one of"),
        ("function-boundary-type-conversion", "needs a value"),
        ("dialect-filter", "needs a value"),
        ("buffer-alignment = 8", "needs a value"),
        ("buffer-alignment=3", "power of two"),
        ("buffer-alignment=-1", "unsigned 64-bit"),
        ("buffer-alignment=08", "unsigned 64-bit"),
        ("analysis-fuzzer-seed=4294967296", "unsigned 32-bit"),
        ("allow-unknown-ops=yes", "true or false"),
        ("allow-unknown-ops,copy-before-write", "no option"),
        ("bufferize-function-boundary", "did you mean 'bufferize-function-boundaries'"),
    ],
)
def test_what_upstream_rejects_is_a_usage_error(text, message):
    assert upstream(text).returncode != 0
    with pytest.raises(UsageError, match=message):
        one_shot_options(text)


@pytest.mark.parametrize(("text", "message"), [("dialect-filter={tensor", "closing }"), ("dialect-filter='tensor", "closing '"), ("analysis-heuristic=topdown", "must be one of")])  # fmt: skip
def test_slips_that_upstream_overlooks_are_named(text, message):
    with pytest.raises(UsageError, match=message):
        one_shot_options(text)


def test_the_result_makes_options():
    options = Options(**one_shot_options("buffer-alignment=0 test-analysis-only print-conflicts")[0])
    assert (options.alignment, options.emit, options.function_boundaries) == (0, "analysis", False)


def test_options_of_one_shots_own_search_get_a_note():
    options, notes = one_shot_options(
        "analysis-heuristic=top-down\nanalysis-fuzzer-seed=23 test-analysis-only dump-alias-sets"
    )
    assert options == DEFAULTS | {"emit": "analysis"}
    assert [note.split("'")[1] for note in notes] == ["analysis-heuristic", "analysis-fuzzer-seed", "dump-alias-sets"]
