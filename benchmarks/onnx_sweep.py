"""Compare random uses of single ONNX operators with ONNX's reference implementation.

    python benchmarks/onnx_sweep.py [PATTERN] [--count 10] [--first-seed 0] [--onnxruntime]

The reference has faults and gaps of its own. With --onnxruntime, a result that agrees with that package is right too.
"""

import argparse
import re
import sys
import warnings
import zlib
from collections import Counter

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx_nodes import difference, results
from onnx_samples import BFLOAT16, FAMILIES, Draw, is_float

from bufferize import BufferizeError


def model_of(operator, use, inputs, roles, result_types=None):
    """Each input is static, dynamic or constant. Gives the model, and the arrays that it takes."""
    names = ["" if x is None else f"x{slot}" for slot, x in enumerate(inputs)]
    outputs = [f"y{slot}" for slot in range(use.outputs)]
    node = onnx.helper.make_node(operator, " ".join(names).rstrip().split(" "), outputs, **use.attributes)
    graph, fed = onnx.helper.make_graph([node], "sample", [], []), {}
    for name, x, role in zip(names, inputs, roles, strict=True):
        if name and role == "constant":
            graph.initializer.append(onnx.numpy_helper.from_array(x, name))
        elif name:
            shape, fed[name] = [None] * x.ndim if role == "dynamic" else x.shape, x
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)
            )
    for name, dtype in zip(outputs, result_types or [None] * use.outputs, strict=True):
        kind = dtype and onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), [])
        graph.output.append(onnx.helper.make_value_info(name, kind) if kind else onnx.ValueInfoProto(name=name))
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", use.opset)], ir_version=10), fed


def reference(model, fed):
    return ReferenceEvaluator(model).run(None, fed)


def runtime(model, fed):
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, fed)


def expectations(operator, use, oracles):
    """Floats of 16 bits are computed in 32 and rounded once, which the oracles would not do by themselves."""
    narrow = [x.dtype for x in use.inputs if x is not None and x.dtype in (np.float16, BFLOAT16) and operator != "Cast"]
    inputs = [x.astype("f4") if x is not None and x.dtype in narrow else x for x in use.inputs]
    for oracle in oracles:
        try:
            arrays = list(map(np.asarray, oracle(*model_of(operator, use, inputs, ["static"] * len(inputs)))))
        except Exception:  # It lacks this type or attribute.
            continue
        if operator.startswith("Reduce"):  # NumPy widens the integers that it sums.
            arrays = [arrays[0].astype(inputs[0].dtype)]
        yield [y.astype(narrow[0]) if narrow and y.dtype == np.float32 else y for y in arrays]


def verdict(operator, seed, oracles=(reference,)):
    """One of right, wrong, refused and undecided, and what there is to say about it."""
    draw = Draw([seed, zlib.crc32(operator.encode())], runtime in oracles)
    use = FAMILIES[operator](draw, operator)
    use.inputs = [None if x is None else np.asarray(x) for x in use.inputs]
    roles = [draw.one("static", "static", "dynamic", "dynamic", "constant")]
    roles += [
        draw.one("static", "constant", roles[0] if x is not None and x.ndim > 2 else "constant") for x in use.inputs[1:]
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = list(expectations(operator, use, oracles))
    shown = [
        x if x is None else x.tolist() if x.size < 9 and not is_float(x.dtype) else f"{x.dtype}{list(x.shape)}"
        for x in use.inputs
    ]
    summary = f"{operator} {seed} {shown} {roles} {use.attributes}"
    if not expected:
        return "undecided", summary
    model, fed = model_of(operator, use, use.inputs, roles, [y.dtype for y in expected[-1]])
    try:
        actual = results(model, list(fed.values()))
    except BufferizeError as error:
        return "refused", f"{summary}: {error.message}"
    # Attention is defined by steps that each round.
    tolerance = 5e-3 if operator == "Attention" and actual[0].dtype == np.float16 else 1e-4
    differences = [difference(actual, arrays, 1e-4, tolerance) for arrays in expected]
    return ("wrong", f"{summary}: {differences}") if all(differences) else ("right", summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="take only the operators whose names match this")
    parser.add_argument("--count", type=int, default=10, help="uses of each operator")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--onnxruntime", action="store_true")
    arguments, counts = parser.parse_args(), Counter()
    for operator in (name for name in FAMILIES if re.search(arguments.pattern, name)):
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
            try:
                kind, details = verdict(operator, seed, [reference, *[runtime] * arguments.onnxruntime])
            except Exception as error:
                kind, details = "crashed", f"{operator} {seed}: {error!r}"
            counts[kind] += 1
            if kind != "right":
                print(f"{kind}: {details}", flush=True)
    print(f"{counts.total()} uses, " + ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))
    return int(bool(counts.keys() - {"right", "undecided"}))


if __name__ == "__main__":
    sys.exit(main())
