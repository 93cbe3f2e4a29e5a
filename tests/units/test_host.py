"""The library leaves its process as it was. Only the command takes short cuts that hold for the whole process."""

import subprocess
import sys

from support import EXAMPLES

TINY = str(EXAMPLES / "tiny.mlir")


def run_alone(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_library_leaves_its_host_alone():
    run_alone(f"""
import gc, sys, types
from torch_mlir._mlir_libs._mlir import globals as registry
def state():
    return gc.isenabled(), gc.get_freeze_count(), sys.getrecursionlimit(), list(registry.dialect_search_modules)
before = state()
import bufferize, bufferize.cli
assert "egglog" not in sys.modules
bufferize.bufferize(open({TINY!r}).read())
assert bufferize.cli.main([{TINY!r}]) == 0
assert state() == before
egglog = sys.modules["egglog"]
assert type(egglog) is types.ModuleType and egglog.EGraph().extract(egglog.i64(1) + 2).value == 3
""")


def test_the_command_skips_the_slow_imports():
    run_alone(f"""
import sys, bufferize_command
sys.argv[1:] = [{str(EXAMPLES / "training_step.mlir")!r}]
assert bufferize_command.main() == 0
assert "egglog.bindings" in sys.modules and "ortools.sat.python.cp_model_helper" in sys.modules
slow = {{"egglog.builtins", "ortools.sat.python.cp_model", "torch_mlir.dialects.linalg", "torch_mlir.dialects.func"}}
assert not slow & sys.modules.keys() and "numpy" not in sys.modules
""")
