"""Reductions, and the ops along an axis of classes, against NumPy."""

import numpy as np
import pytest

from harness import assert_rounds_to, assert_same_bits, differentiate, runner
from operands import every_float, noise_and_exact
from samples import FLOATS, INTEGERS


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(), (7,), (3, 4099), (2048, 2048)], ids=str)
def test_mean(place, dtype, shape):
    x = (
        np.full(shape, 0.1)
        if shape == (2048, 2048)
        else np.random.default_rng(0).standard_normal(shape)
    )
    x = np.asarray(x).astype(dtype)
    mean, gradient = runner("mean", place, x, {}, np.array(512, dtype))()
    assert_rounds_to(mean, np.asarray(x.astype(np.float64).mean()), 1)
    assert_rounds_to(gradient, np.full(shape, 512 / x.size), 512 / x.size)


def test_the_mean_of_nothing(place):
    mean, gradient = runner("mean", place, np.zeros((0, 3)), {}, np.array(1.0))()
    assert (np.isnan(mean), gradient.shape) == (True, (0, 3))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_arg_max_takes_the_first_of_equals(place, dtype):
    x = np.random.default_rng(0).integers(0, 30, (4, 3, 100)).astype(dtype)
    if dtype in FLOATS:
        x[1, 1:, [40, 73]] = np.nan
    for attrs in [{"axis": 0}, {"axis": 1, "keepdims": True}, {}, {"flatten": True}]:
        axis = None if "flatten" in attrs else attrs.get("axis", -1)
        expected = np.argmax(x.astype(np.float64), axis, keepdims="keepdims" in attrs)
        assert_same_bits(runner("arg_max", place, x, attrs)()[0], np.asarray(expected))
    assert runner("arg_max", place, x, {"dtype": "int32"})()[0].dtype == np.int32


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


CLASS_AXES = [((5, 10), -1), ((3, 1000), 1), ((2, 21, 4, 3), 1), ((6, 2), 0), ((0, 4), 1)]


@every_float
def test_softmax(place, dtype):
    for shape, axis in CLASS_AXES:
        x, (upstream, weights) = (
            (noise_and_exact(shape, np.float64)[0] + 200).astype(dtype),
            noise_and_exact(shape, dtype, 1),
        )
        out, gradient = differentiate("softmax", place, [x], {"axis": axis}, upstream)()
        exact, stored = np.exp(log_softmax(x.astype(np.float64), axis)), out.astype(np.float64)
        assert_rounds_to(out, exact, exact)
        # The stored probabilities do not quite add up to 1, so the mean takes a second step.
        centred = weights - (stored * weights).sum(axis, keepdims=True)
        centred -= (stored * centred).sum(axis, keepdims=True)
        assert_rounds_to(gradient, stored * centred, 4 * stored)


@every_float
@pytest.mark.parametrize("labels", ["int64", "int32 without the axis", "soft"])
def test_softmax_with_cross_entropy(place, dtype, labels):
    for shape, axis in CLASS_AXES:
        x, exact = noise_and_exact(shape, dtype)
        logs = log_softmax(exact, axis)
        upstream, weights = noise_and_exact(logs.sum(axis, keepdims=True).shape, dtype, 1)
        label = np.random.default_rng(0).integers(-1, shape[axis], upstream.shape)
        share = (
            np.expand_dims(np.arange(shape[axis]), [i for i in range(x.ndim) if i != axis % x.ndim])
            == label
        )
        if labels == "soft":
            label, share = map(np.abs, noise_and_exact(shape, dtype, 2))
        elif labels != "int64":
            label = label.squeeze(axis).astype(np.int32)
        attrs = {"axis": axis, "ignore_index": -1, "soft_label": labels == "soft"}
        loss, gradient, *of_label = differentiate(
            "softmax_with_cross_entropy", place, [x, label], attrs, upstream
        )()
        mass = share.sum(axis, keepdims=True)
        assert_rounds_to(loss, -(share * logs).sum(axis, keepdims=True), 8 * mass)
        assert_rounds_to(gradient, weights * (mass * np.exp(logs) - share), 4 * mass)
        for actual in of_label:
            assert_rounds_to(actual, -weights * logs, 32)


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_out_of_range_raises(place, label):
    x = np.zeros((2, 3), np.float32)
    with pytest.raises(ValueError, match=f"softmax_with_cross_entropy: Label must .*, got {label}"):
        runner("softmax_with_cross_entropy", place, x, {}, None, np.array([0, label]))()
    (loss,) = runner("softmax_with_cross_entropy", place, x, {}, None, np.array([0, -100]))()
    np.testing.assert_allclose(loss, [[np.log(3)], [0]], 1e-6)
