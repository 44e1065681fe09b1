"""Losses, the smooth activations and dropout, against their definitions."""

import math

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits, runner
from samples import FLOATS, noise


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_activations(place, dtype):
    x = np.linspace(-9, 9, 301).astype(dtype)
    a = x.astype(np.float64)
    cubic = math.sqrt(2 / math.pi) * (a + 0.044715 * a**3)
    for type, attrs, exact in (
        ("swish", {"beta": 0.5}, a * sigmoid(a / 2)),
        ("gelu", {}, a * (1 + np.vectorize(math.erf)(a / math.sqrt(2))) / 2),
        ("gelu", {"approximate": True}, a * (1 + np.tanh(cubic)) / 2),
        ("cos", {}, np.cos(a)),
        ("floor", {}, np.floor(a)),
    ):
        assert_rounds_to(runner(type, place, x, attrs)()[0], exact, 1 + abs(a), type)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_prelu(place, layout):
    x, slopes = noise(2, 3, 4, 3), np.float32([0.5, -1, 2])
    (out,) = runner("prelu", place, x, {"mode": "channel", "data_format": layout}, None, slopes)()
    assert_same_bits(
        out, np.where(x > 0, x, x * (slopes[:, None, None] if layout == "NCHW" else slopes))
    )


@pytest.mark.parametrize("normalize", [False, True])
def test_sigmoid_cross_entropy_keeps_its_digits_in_the_tails(place, normalize):
    x, labels = (
        np.float32([-1e30, -40, 0, 3, 40, 1e30, 7]),
        np.float32([1, 0, 0.5, 0.25, 1, 0, -100]),
    )
    attrs, (a, z) = {"normalize": normalize}, (x.astype("d"), labels.astype("d"))
    type = "sigmoid_cross_entropy_with_logits"
    out, gradient = runner(type, place, x, attrs, np.ones(7, "f"), labels)()
    share = (z >= 0) / (6 if normalize else 1)
    np.testing.assert_allclose(
        out, share * (z * np.logaddexp(0, -a) + (1 - z) * np.logaddexp(0, a)), 1e-5
    )
    np.testing.assert_allclose(gradient, share * ((1 - z) * sigmoid(a) - z * sigmoid(-a)), 1e-5)


def test_smooth_l1(place):
    x, y, inside, outside = noise(4, 3, 5, 7).astype("d")
    size = abs((x - y) * inside)
    exact = (np.where(size < 0.25, 2 * size**2, size - 0.125) * outside).sum((1, 2))[:, None]
    (out,) = runner("smooth_l1_loss", place, x, {"sigma": 2}, None, y, inside, outside)()
    np.testing.assert_allclose(out, exact, 1e-12, strict=True)


def test_accuracy(place):
    main = plo.Program()
    with plo.program_guard(main):
        scores, labels = plo.data("scores", [None, 3]), plo.data("labels", [None, 1], "int64")
        shares = [plo.layers.accuracy(scores, labels, k) for k in (1, 2)]
    feed = {scores: [[3, 2, 1]] * 4, labels: [[0], [1], [2], [1]]}
    assert plo.Executor(place).run(main, feed, shares) == [0.25, 0.75]


def dropping(**attrs):
    main = plo.Program()
    with plo.program_guard(main, plo.Program()):
        x = plo.data("x", [None, 8, 20, 30])
        out = plo.layers.dropout(x, 0.25, **attrs)
    return main, [out, *plo.gradients(out, x)]


def steps(place, main, fetches, x, count=3):
    scope = plo.Scope()
    return [plo.Executor(place).run(main, {"x": x}, fetches, scope) for _ in range(count)]


@pytest.mark.parametrize(
    ("way", "in_training", "in_test"),
    [("downgrade_in_infer", 1, 0.75), ("upscale_in_train", 4 / 3, 1)],
)
def test_dropout_has_a_new_mask_at_each_step_and_none_in_a_test(place, way, in_training, in_test):
    (main, fetches), x = dropping(dropout_implementation=way), 1 + abs(noise(4, 8, 20, 30))
    found = steps(place, main, fetches, x)
    for out, gradient in found:
        assert abs((out == 0).mean() - 0.25) < 0.015
        assert_same_bits(gradient, (out != 0) * np.float32(in_training))
        assert_same_bits(out, x * gradient)
    assert abs(((found[0][0] == 0) & (found[1][0] == 0)).mean() - 0.25**2) < 0.01
    last = x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(steps(plo.CPUPlace(), main, fetches, last), found)
    ((out,),) = steps(place, main.clone(for_test=True), fetches[:1], x, 1)
    assert_same_bits(out, x * np.float32(in_test))


def test_a_fixed_seed_and_the_ends_of_the_range(place):
    x = noise(4, 8, 20, 30)
    first, second, _ = steps(place, *dropping(fix_seed=True), x)
    np.testing.assert_array_equal(first, second)
    for chance, expected in ((0, x), (1, np.zeros_like(x))):
        attrs = {"dropout_prob": chance, "dropout_implementation": "upscale_in_train"}
        assert_same_bits(runner("dropout", place, x, attrs)()[0], expected)
