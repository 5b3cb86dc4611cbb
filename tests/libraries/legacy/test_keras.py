import os
import tempfile

import numpy as np
import pytest

import mxnet as mx
from results import assert_close

_HOME = tempfile.TemporaryDirectory()  # Keras reads and writes its settings there
os.environ.update(KERAS_HOME=_HOME.name, KERAS_BACKEND="mxnet")
import keras  # noqa: E402
from keras import layers  # noqa: E402

LABELS = np.arange(64) % 2
# The default, an orthogonal matrix, has signs that depend on the release of NumPy.
UNROLLED = {"unroll": True, "recurrent_initializer": "glorot_uniform"}


def pictures():
    return np.random.randn(64, 8, 8, 3).astype("float32") + LABELS[:, None, None, None] / 2


def texts():
    return np.random.randint(6, size=(64, 5)) + 4 * LABELS[:, None]


def recurrent(layer):
    return [layers.Embedding(10, 8, input_length=5), layer]


# The maker of each model's data, that of its layers, and its optimizer.
MODELS = {
    "dense": (
        pictures,
        lambda: [
            layers.Flatten(input_shape=(8, 8, 3)),
            layers.Dense(16, activation="relu", kernel_regularizer="l2"),
            layers.Dropout(0.2),
        ],
        lambda: keras.optimizers.SGD(0.05, momentum=0.9),
    ),
    "convolutional": (
        pictures,
        lambda: [
            layers.Conv2D(8, 3, padding="same", use_bias=False, input_shape=(8, 8, 3)),
            layers.BatchNormalization(),
            layers.Activation("relu"),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(8, 3),
            layers.GlobalAveragePooling2D(),
        ],
        lambda: keras.optimizers.Adam(0.01),
    ),
    "lstm": (
        texts,
        lambda: recurrent(layers.LSTM(8, **UNROLLED)),
        lambda: keras.optimizers.RMSprop(0.02),
    ),
    "gru": (
        texts,
        lambda: recurrent(layers.GRU(8, **UNROLLED)),
        lambda: keras.optimizers.Adagrad(0.1),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_are_fitted_copied_and_exported(name, tmp_path, as_on_mxnet):
    data, body, optimizer = (make() for make in MODELS[name])
    model = keras.Sequential([*body, layers.Dense(2, activation="softmax")])
    model.compile(optimizer, "categorical_crossentropy", ["accuracy"])
    history = model.fit(data, keras.utils.to_categorical(LABELS), 16, epochs=5, verbose=0).history
    assert history["acc"][-1] > 0.9
    predictions = model.predict(data, batch_size=64)

    twin = keras.models.model_from_json(model.to_json())
    twin.set_weights(model.get_weights())
    assert_close([twin.predict(data, batch_size=64)], [predictions])

    names, _ = keras.models.save_mxnet_model(model, str(tmp_path / "model"))
    module = mx.mod.Module.load(str(tmp_path / "model"), 0, data_names=names, label_names=None)
    module.bind([(names[0], data.shape)], for_training=False)
    assert_close([module.predict(mx.nd.array(data)).asnumpy()], [predictions])
    as_on_mxnet([np.array(history["loss"], float), predictions], tolerance=1e-3)
