"""Writes small models in ONNX's text syntax, and compares their imports with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import tilewright as tw


def model_of(text, opset=18, **weights):
    """`text` is a graph, and perhaps functions of the domain `own`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "own" : 1]>'
    model = onnx.parser.parse_model(f"{header}\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(it, key) for key, it in weights.items())
    return model


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def interpreted(pipeline, *inputs):
    """The reference interpreter's results, as a tuple."""
    weights = {name: _widened(weight.value) for name, weight in pipeline._model.weights.items()}
    results = tw.reference(pipeline, *map(_widened, inputs), **weights)
    return results if isinstance(results, tuple) else (results,)


def _widened(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def by_onnx_runtime(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(
        None, {it.name: x for it, x in zip(session.get_inputs(), inputs, strict=True)}
    )


def check(model, *calls, dims=None, target=None):
    """Each call is a tuple of inputs. With no `target`, the reference interpreter runs them."""
    pipeline = tw.from_onnx(model, dims)
    library = target and tw.build(pipeline, target=target)
    for inputs in calls:
        results = library(*inputs) if library else interpreted(pipeline, *inputs)
        results = results if isinstance(results, tuple) else [results]
        for got, want in zip(results, by_onnx_runtime(model, *inputs), strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5)
    return pipeline
