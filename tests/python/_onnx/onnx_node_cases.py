"""Runs the node tests that the onnx package generates, through the reference interpreter."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx_graphs import interpreted

import tilewright as tw
from tilewright._onnx.registry import inputs_read_at_import

# Their expected outputs are one draw of NumPy's generator.
RANDOM = ("test_bernoulli",)
# The position of the input that is a size, for ops that are lowered through their functions.
_SIZES_OF_FUNCTIONS = {
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Unpack"), 1),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), 0),
}


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        return {it.name: it for it in collect_testcases(None) if not it.name.startswith(RANDOM)}


def _as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _with_fixed_shapes(case, inputs):
    """The tests give shapes, axes and the like as inputs, where a real model has constants. Makes
    initializers of those inputs, and returns the model with the other inputs.
    """
    unexpanded = cases().get(case.name.partition("_expanded")[0], case)
    wanted = {
        name
        for node in unexpanded.model.graph.node
        for n, name in enumerate(node.input)
        if n in inputs_read_at_import(node.op_type) or n == _SIZES_OF_FUNCTIONS.get(node.op_type)
    }
    fixed, others = onnx.ModelProto.FromString(case.model.SerializeToString()), []
    for given, value in zip(fixed.graph.input, inputs, strict=False):
        if given.name in wanted:
            fixed.graph.initializer.append(numpy_helper.from_array(np.asarray(value), given.name))
        else:
            others.append(value)
    return fixed, others


def _make_dynamic(model):
    """Gives every size above 1 a name. Equal sizes get the same name."""
    fixed = {it.name for it in model.graph.initializer}
    for given in model.graph.input:
        for size in given.type.tensor_type.shape.dim if given.name not in fixed else ():
            if size.dim_value > 1:
                size.dim_param = f"size{size.dim_value}"


def outcome(case, is_dynamic=False, atol=0):
    """Returns "right", or a line that starts with "refused" or "wrong". `atol` is added to the
    case's own.
    """
    for inputs, outputs in case.data_sets:
        model, inputs = _with_fixed_shapes(case, [*map(_as_array, inputs)])
        if is_dynamic:
            _make_dynamic(model)
        try:
            pipeline = tw.from_onnx(model)
        except tw.AlgorithmError as error:
            return f"refused: {error}"
        results = zip(
            interpreted(pipeline, *map(np.asarray, inputs)), pipeline.outputs, outputs, strict=True
        )
        for got, spec, want in results:
            if problem := _difference(
                got, spec, np.asarray(_as_array(want)), case.rtol, case.atol + atol
            ):
                return f"wrong: {spec.name}: {problem}"
    return "right"


def _difference(got, spec, want, rtol, atol):
    if (spec.type, got.shape) != (tw.Scalar("typed", want.dtype.name).type, want.shape):
        return f"{spec.type}{got.shape} is not {want.dtype}{want.shape}"
    if want.dtype.kind in "biu":
        return "" if np.array_equal(got, want) else f"{got} is not {want}"
    # These are the tolerances of ONNX's own runner.
    rtol = max(rtol, 2**-6) if want.dtype.name == "bfloat16" else rtol
    with np.errstate(over="ignore"):
        got = got.astype(want.dtype).astype(np.float64)
    try:
        np.testing.assert_allclose(got, want.astype(np.float64), rtol=rtol, atol=atol)
    except AssertionError as error:
        return " ".join(str(error).split())
    return ""
