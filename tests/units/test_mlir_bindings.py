"""The private parts of `torch_mlir` that we use. `test_host.py` tests `skip_op_classes`, in a process of its own."""

import re

from support import ROOT

from ir_bridge.mlir.bindings import indexing_maps, ir, new_context, walk

PRODUCT = """
func.func @f(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}"""


def test_only_a_structured_op_has_indexing_maps():
    module = ir.Module.parse(PRODUCT, new_context())
    ops = {op.name: op for op in walk(module)}
    results = [str(attribute.value).partition(" -> ")[2] for attribute in indexing_maps(ops["linalg.matmul"])]
    assert results == ["(d0, d2)", "(d2, d1)", "(d0, d1)"]
    assert indexing_maps(ops["func.return"]) is None


def test_one_module_imports_each_binding():
    sources = [path for top in ("bufferize", "ir_bridge") for path in (ROOT / top).rglob("*.py")]
    for package, owner in (("torch_mlir", "bindings.py"), ("ortools", "cpsat.py"), ("egglog", "native.py")):
        imports = re.compile(rf"^\s*(from|import) {package}\b", re.MULTILINE)
        assert [path.name for path in sources if imports.search(path.read_text())] == [owner]
