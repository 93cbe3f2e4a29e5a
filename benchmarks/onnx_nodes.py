"""Run ONNX's own node tests that have plain tensors: import, bufferize, compile, and compare with the expected values.

    python benchmarks/onnx_nodes.py [PATTERN] [--constants] [--dynamic]

The exit status is 1 if a test is wrong, crashes or hangs, or is refused without the name of one of its operators.
"""

import argparse
import faulthandler
import importlib
import pkgutil
import re
import sys
import warnings
from collections import Counter, defaultdict

import numpy as np
import onnx
from onnx.backend.test.case import node
from onnx.reference import ReferenceEvaluator

from bufferize import BufferizeError, bufferize
from ir_bridge.execute import CannotRun, Crashed, TimedOut, run

MOST_SECONDS = 120
INVERSE_DFT_NOISE = 2e-7  # Its tests expect 1.9e-7 where the exact result is 0, and allow 1e-7.


def modules():
    """About one for each operator. Importing it computes its tests, which takes long for all of them."""
    return [module.name for module in pkgutil.walk_packages(node.__path__, f"{node.__name__}.")]


def plain_cases(names):
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            importlib.import_module(name)
    cases = node._NodeTestCases
    return [
        c for c in cases if all(v.type.HasField("tensor_type") for v in (*c.model.graph.input, *c.model.graph.output))
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def varied(model, inputs, constants=False, dynamic=False):
    """With all inputs but the first as initializers, as exporters write them, or with the first one's sizes dynamic."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph = copy.graph
    if constants:
        graph.initializer.extend(
            onnx.numpy_helper.from_array(x, v.name) for x, v in zip(inputs[1:], graph.input[1:], strict=True)
        )
        del graph.input[1:]
    for size in graph.input[0].type.tensor_type.shape.dim if dynamic and graph.input else ():
        size.Clear()
    return copy, inputs[: len(graph.input)]


def results(model, inputs):
    """bf16 travels as its bits."""
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    output = bufferize(model.SerializeToString()).output
    arrays = run(output, [x.view(np.uint16) if x.dtype == bfloat16 else x for x in inputs], timeout=MOST_SECONDS)
    is_bfloat16 = (v.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for v in model.graph.output)
    return [y.view(bfloat16) if is_so else y for y, is_so in zip(arrays, is_bfloat16, strict=True)]


def reference(model, inputs):
    """Some tests expect an operator's exact result of a graph that spells it out with more rounding."""
    names = (value.name for value in model.graph.input)
    return ReferenceEvaluator(model).run(None, dict(zip(names, map(as_array, inputs), strict=False)))


def difference(actual, expected, rtol, atol):
    """In words, or None. Floats of 16 bits get two units of their last place, since both sides are rounded."""
    for slot, (ours, right) in enumerate(zip(actual, expected, strict=True)):
        if (ours.dtype, ours.shape) != (right.dtype, right.shape):
            return f"result {slot} is {ours.dtype}{list(ours.shape)}, not {right.dtype}{list(right.shape)}"
        if right.dtype.kind in "iub":
            agrees = ours == right
        else:
            last_places = {"float16": 2.0**-9, "bfloat16": 2.0**-6}.get(right.dtype.name, 0)
            agrees = np.isclose(ours.astype(float), right.astype(float), max(rtol, last_places), atol, equal_nan=True)
        if not agrees.all():
            return (
                f"result {slot} has {ours[~agrees][:4]} for {right[~agrees][:4]}, in {(~agrees).sum()} of {agrees.size}"
            )
    return None


def operators(graph):
    for one in graph.node:
        yield one.op_type
        for attribute in one.attribute:
            yield from operators(attribute.g)


def verdict(case, **variation):
    """Right, as the reference, refused, unnamed, wrong, crashed or hung, and what there is to say about it."""
    atol = INVERSE_DFT_NOISE if case.name.startswith("test_dft_inverse") else case.atol
    for inputs, expected in case.data_sets:
        try:
            actual = results(*varied(case.model, list(map(as_array, inputs)), **variation))
        except BufferizeError as error:
            is_named = any(f"'{operator}'" in error.message for operator in operators(case.model.graph))
            return "refused" if is_named else "unnamed", error.message
        except TimedOut as error:
            return "hung", str(error)
        except (CannotRun, Crashed) as error:
            return "crashed", str(error)
        if found := difference(actual, list(map(as_array, expected)), case.rtol, atol):
            is_alike = not difference(actual, reference(case.model, inputs), case.rtol, atol)
            return "as the reference" if is_alike else "wrong", found
    return "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="run only the tests whose names match this")
    parser.add_argument("--constants", action="store_true", help="make all inputs but the first initializers")
    parser.add_argument("--dynamic", action="store_true", help="make the sizes of the first input dynamic")
    arguments = parser.parse_args()
    counts, refusals = Counter(), defaultdict(list)
    for case in (case for case in plain_cases(modules()) if re.search(arguments.pattern, case.name)):
        faulthandler.dump_traceback_later(2 * MOST_SECONDS, exit=True)
        try:
            kind, details = verdict(case, constants=arguments.constants, dynamic=arguments.dynamic)
        except Exception as error:
            kind, details = "crashed", repr(error)
        counts[kind] += 1
        if kind == "refused":
            refusals[re.sub(r"^.*?: (for its input '\w+', )?", "", details)].append(case.name)
        elif kind != "right":
            print(f"{kind}: {case.name}: {details[:300]}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    for reason, names in sorted(refusals.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(names):4} refused, such as {names[0]}: {reason}")
    print(
        f"onnx {onnx.__version__}: {counts.total()} tests, "
        + ", ".join(f"{n} {kind}" for kind, n in counts.most_common())
    )
    return int(bool(counts.keys() - {"right", "as the reference", "refused"}))


if __name__ == "__main__":
    sys.exit(main())
