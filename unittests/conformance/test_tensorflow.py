import numpy as np
import pytest
import tensorflow as tf
from peers import agree, draws, pool, pool_with_index, upstream_for

from paddle_lite_ops.conventions import convert_mask, tensorflow


def compare(function, x, attrs, label):
    if x.ndim == 5:  # TensorFlow's 3-D gradient breaks ties in another order than its 2-D one.
        x = np.random.default_rng(0).permutation(x.size).reshape(x.shape).astype(np.float32)
    leaf = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(leaf)
        out = function(leaf)
    upstream = upstream_for(out)
    for ours, theirs in zip(
        pool(x, attrs, upstream),
        (out, tape.gradient(out, leaf, tf.constant(upstream))),
        strict=True,
    ):
        agree(ours, theirs, label)


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_functions(kind):
    for d in draws(1, 2, 3):
        op = f"{kind}_pool{d.rank}d"
        parameters = {
            "ksize": d.pick(d.ksize, [1, *d.ksize, 1]),
            "strides": d.strides,
            "padding": d.pick("SAME", "VALID"),
        }
        if op == "max_pool2d" and d.flag():
            parameters["padding"] = [[0, 0], [d.pads[0], 0], [0, d.pads[1]], [0, 0]]
        compare(
            lambda x, op=op, p=parameters: getattr(tf.nn, op)(x, **p),
            np.moveaxis(d.x, 1, -1),
            tensorflow(op, **parameters),
            (op, parameters),
        )


@pytest.mark.parametrize("word", ["Max", "Average"])
def test_keras_layers(word):
    for d in draws(1, 2, 3):
        op = f"{word}Pooling{d.rank}D"
        parameters = {
            "pool_size": d.ksize,
            "strides": d.pick(d.strides, None),
            "padding": d.pick("same", "valid"),
        }
        compare(
            getattr(tf.keras.layers, op)(**parameters),
            np.moveaxis(d.x, 1, -1),
            tensorflow(op, **parameters),
            (op, parameters),
        )


def test_argmax():
    for d in draws(2):
        x, with_batch = np.moveaxis(d.x, 1, -1), d.flag()
        parameters = {
            "ksize": d.ksize,
            "strides": d.strides,
            "padding": d.pick("SAME", "VALID"),
            "include_batch_in_index": with_batch,
        }
        out, mask = pool_with_index(x, tensorflow("max_pool_with_argmax", **parameters))
        theirs = tf.nn.max_pool_with_argmax(x, **parameters)
        agree(out, theirs.output, parameters)
        agree(
            convert_mask(mask, x.shape, "plo", "tensorflow", include_batch_in_index=with_batch),
            theirs.argmax,
            parameters,
        )
