import numpy as np
import onnx
import onnxruntime

import mxnet as mx


def save(folder, text, opset=17, **initializers):
    """A model from the signature and body of its graph, in ONNX's text form."""
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset}, "own" : 1]> g {text}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in initializers.items()
    )
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def normal(*shape):
    return np.random.standard_normal(shape).astype("float32")


def arrays(inputs):
    return [mx.nd.array(x, dtype=x.dtype) for x in inputs]


def assert_agrees(path, *calls, atol=1e-5):
    """Each call is a list of inputs. One block takes them all."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    block, session = mx.onnx.import_to_gluon(path), onnxruntime.InferenceSession(path, options)
    for inputs in calls:
        expected = session.run(
            None, {x.name: array for x, array in zip(session.get_inputs(), inputs)}
        )
        results = block(*arrays(inputs))
        results = results if isinstance(results, list | tuple) else [results]
        for got, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(got.asnumpy(), wanted, rtol=1e-4, atol=atol, strict=True)
    return block


def steps_of(path, *inputs):
    sym, weights, statistics = mx.onnx.import_model(path)
    model = mx._core.Model(sym, weights | statistics)
    model(arrays(inputs))
    return model.describe()
