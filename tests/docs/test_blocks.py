"""Follow each page as a reader would: save its files, run its commands and snippets, and compare what they print."""

import json
import re
import runpy
import shlex
import subprocess
import sys
import time
import tomllib
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from markdown_pages import DOCS, block, blocks
from support import EXAMPLES, ROOT, example, main

from bufferize import CheckError, Options, bufferize
from bufferize.inspection import list_rules

FOLLOWED_ELSEWHERE = {
    "architecture.md": "docs/test_blocks.py",
    "c.md": "device/test_c.py",
    "contract.md": "docs/test_blocks.py",
    "jax.md": "frontends/test_guides.py",
    "memory.md": "device/test_c.py",
    "microcontroller.md": "mcu/test_board.py",
    "onnx.md": "frontends/test_guides.py",
    "pipeline.md": "pipeline/test_manual.py",
    "pytorch.md": "frontends/test_guides.py",
    "report.md": "research/test_research_manual.py",
    "research.md": "research/test_research_manual.py",
    "tutorial.md": "bench/test_tutorial.py",
}
PAGES = [
    "benchmarks.md",
    "command.md",
    "experiment.md",
    "fit.md",
    "layouts.md",
    "normalize-memrefs.md",
    "own-ops.md",
    "rewrites.md",
    "rules.md",
    "self-tests.md",
    "sweep.md",
    "tensor-output.md",
    "testing.md",
]
TESTED_BELOW = ("dask scheduler", "// uninitialized-read", "the checker rejects the plan", "%local = memref.alloc")
# Commands that take seconds to hours get further flags. Of two values for a flag, the last one counts.
SHORTER = {
    "bufferize examples/cnn.mlir": "--budget 1",
    "bufferize fuzz": "--examples 2 --max-steps 2 --jobs 1",
    "python benchmarks/compare.py": "one --rounds 1",
    "python benchmarks/fit.py": "--curve examples/tiny.mlir curve.svg",
    "python benchmarks/fuzz_": "--examples 2",
    "python benchmarks/fuzz_rewrites.py": "--budget 0",
    "python benchmarks/mutate_rules.py": "--rule fresh-buffer --pool 2 --programs 1 --swaps 0",
    "python benchmarks/scaling.py": "--axes --ops 50 --constants 0 --no-start-up",
    "python benchmarks/plant_faults.py": "--help",  # tests/core/test_benchmarks.py hunts a fault, which takes long.
}
ONE_PROGRAM = 'version = 1\nprograms = ["../examples/two_layers.mlir"]\nstrategies = ["greedy"]\n'


@cache
def few_files():
    """All but two, since each file that an ablation drops costs a compilation of the rules."""
    return sorted({Path(rule.file).stem for rule in list_rules() if not rule.required} - {"in-place", "overwrite"})


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """It also has the files that the page on sweeps takes from other pages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    Path("examples").symlink_to(EXAMPLES)
    Path("benchmarks").mkdir()
    Path("one").mkdir()
    Path("one/tiny.mlir").write_text(example("tiny"))
    Path("benchmarks/ablation.toml").write_text(f"{ONE_PROGRAM}[rule_sets]\nall = {{ without = {few_files()} }}")
    Path("mine.egg").write_text(block("rules.md", '"my-fill"'))
    Path("device.toml").write_text(block("research.md", "[weights]"))


class InThisProcess(Executor):
    def submit(self, function, /, *arguments):
        (done := Future()).set_result(function(*arguments))
        return done


@pytest.fixture
def run(invoke, capsys, monkeypatch):
    """Gives a command's exit status and all that it prints. Python runs in this process, which spares the imports."""
    monkeypatch.setattr("bufferize.cli.sweep.local_processes", lambda _: InThisProcess())

    def script(path, *words):
        monkeypatch.setattr(sys, "argv", [path, *words])
        try:
            runpy.run_path(ROOT / path, run_name="__main__")
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    def run(line):
        first, _, rest = line.partition(" | ")
        further = [word for start, flags in SHORTER.items() if line.startswith(start) for word in flags.split()]
        program, *words = shlex.split(first, comments=True) + further
        status, output, errors = {"bufferize": invoke, "python": script}[program](*words)
        if rest and not status:
            done = subprocess.run(rest, shell=True, input=output, capture_output=True, text=True)
            status, output, errors = done.returncode, done.stdout, errors + done.stderr
        return status, output + errors

    return run


def follow_commands(body, shown, run):
    printed = ""
    for line in body.replace("\\\n", "").splitlines():
        if extra := re.match(r"pip install '\.\[(\w+)\]'", line):
            assert extra[1] in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            continue
        status, output = run(line)
        assert status == ("error:" in shown), f"{line}\n{output}"
        printed += output
    for line in shown.splitlines():
        assert re.search(".*".join(map(re.escape, line.split("…"))), printed), printed


@pytest.mark.parametrize("page", PAGES)
def test_a_page_does_what_it_says(page, run):
    found = [one for one in blocks(page) if not any(words in one.body for words in TESTED_BELOW)]
    assert found
    while found:
        language, body, name = found.pop(0)
        if name:
            Path(name).write_text(body)
        elif language == "sh":
            follow_commands(body, found.pop(0).body if found and found[0].language == "text" else "", run)
        elif language == "python":
            exec(body, {"__name__": "__main__"})
        else:  # tests/rewrites and the test below measure what these rules do.
            assert language == "lisp", f"nothing runs this block:\n{body}"
            assert f'"{list_rules(None, Options(rules=[body]))[-1].name}"' in body


def test_no_page_is_left_out():
    with_blocks = {page.name for page in DOCS.glob("*.md") if any(blocks(page.name))}
    assert with_blocks == {*PAGES, *FOLLOWED_ELSEWHERE}
    for page, test in FOLLOWED_ELSEWHERE.items():
        assert Path(page).stem in (ROOT / "tests" / test).read_text(encoding="utf-8")


def test_the_contract_shows_a_signature_that_is_emitted():
    source = """func.func @main(%a: tensor<8xf32>, %p: i1) -> tensor<8xf32> {
      %table = arith.constant dense<[0., 1., 2., 3., 4., 5., 6., 7.]> : tensor<8xf32>
      %r = arith.select %p, %a, %table : tensor<8xf32>
      return %r : tensor<8xf32>
    }"""
    assert block("contract.md", "may_alias").partition("->")[2].strip() in bufferize(source).output


def test_the_architecture_shows_the_example_and_its_e_graph(run):
    for line in block("architecture.md", "%zeros").splitlines():
        assert re.search(".*".join(map(re.escape, line.split("…"))), example("tiny"))
    follow_commands(block("architecture.md", "bufferize egraph"), "", run)
    drawn, shown = (path.read_text() for path in (Path("egraph.svg"), DOCS / "egraph.svg"))
    parts = r"palegreen|>[^<]+(?=</text>)"
    assert re.findall(parts, drawn) == re.findall(parts, shown)


def test_the_staging_buffer_is_not_copied_into():
    output = bufferize(block("layouts.md", "%local = memref.alloc")).output
    assert "ins(%arg0" in output and "memref.copy" not in output


def test_the_fit_rule_runs_two_products_in_tiles():
    source = main("""(%x: !m, %w: !m, %y: !v, %row: !v READ_ONLY) -> !v
        %empty = tensor.empty() : !m
        %zeros = linalg.fill ins(%f0 : f32) outs(%empty : !m) -> !m
        %wide = linalg.matmul ins(%x, %w : !m, !m) outs(%zeros : !m) -> !m
        %r = linalg.matvec ins(%wide, %y : !m, !v) outs(%row : !v) -> !v
        return %r : !v""")
    options = Options(rules=[block("rules.md", '"my-rows"')], without=["chains"], memory_limit=512, budget=1)
    assert "my-rows" in bufferize(source, options).statistics.rules_chosen


def test_the_command_takes_the_onnx_model_of_the_guide(run):
    pytest.importorskip("onnx")
    exec(block("onnx.md", "onnx.save").partition("(y,)")[0], {})
    follow_commands(block("onnx.md", "--stats"), "peak bytes", run)
    assert "func.func @main(%arg0: memref<?xf32>" in Path("model.mlir").read_text()


def test_the_wrong_rewrite_gets_the_error_that_is_shown():
    cube = "tensor<2x2x2xf32>"
    source = main(f"""(%x: {cube}) -> {cube}
        %e = tensor.empty() : {cube}
        %t = linalg.transpose ins(%x : {cube}) outs(%e : {cube}) permutation = [1, 2, 0]
        %u = linalg.transpose ins(%t : {cube}) outs(%e : {cube}) permutation = [1, 2, 0]
        return %u : {cube}""")
    rule = block("rewrites.md", '"my-cancel"').replace("(= q (Inverse p))", "")
    with pytest.raises(CheckError) as refusal:
        bufferize(source, Options(rules=[rule], without=["rearrange", "remap"]))
    shown = block("rewrites.md", "the checker rejects the plan")
    assert refusal.value.message.split() == shown.partition("error:")[2].split()


def test_one_shot_miscompiles_the_finding_that_is_shown(invoke):
    Path("finding.mlir").write_text(finding := block("testing.md", "// uninitialized-read"))
    target = shlex.split(block("testing.md", "--findings 4"))[-1]
    status, output, _ = invoke("verify", "finding.mlir", "--allow-leaks", "--target", target)
    assert status == 1 and re.search(r"// (.*) \(line", finding)[1] in output


def test_the_sweep_runs_on_the_cluster_that_is_shown(invoke):
    """On a port that the system chooses, with one worker and one program."""
    Path("tiny.mlir").write_text(example("tiny"))
    Path("trial.toml").write_text('version = 1\nprograms = ["tiny.mlir"]\n')
    scheduler, worker, sweep = block("sweep.md", "dask scheduler").replace(" &", "").splitlines()
    with ExitStack() as stack:

        def start(line):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *line.split()]))
            stack.callback(process.kill)
            return process

        process = start(f"{scheduler} --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file at.json")
        while not (Path("at.json").exists() and Path("at.json").read_text().endswith("}")):
            assert process.poll() is None
            time.sleep(0.05)
        address = json.loads(Path("at.json").read_text())["address"]
        worker, sweep = (re.sub(r"tcp://\S+", address, line) for line in (worker, sweep))
        start(f"{worker} --nworkers 1 --no-nanny --no-dashboard --host 127.0.0.1 --dashboard-address 127.0.0.1:0")
        assert invoke(*sweep.split()[1:])[:2] == (0, "trial.csv: 1 cells, 0 failed, 0 from earlier runs\n")
