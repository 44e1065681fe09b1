"""The distributions of the random ops."""

import numpy as np

import paddle_lite_ops as plo
from harness import assert_same_bits
from operands import evaluate


def test_random_numbers(place, threads):
    def draw(place, **attrs):
        shape = [400, 500]
        return evaluate(
            place,
            lambda: [
                plo.ops.uniform_random(shape=shape, min=2, max=6, **attrs),
                plo.ops.gaussian_random(shape=shape, mean=1, std=3, **attrs),
            ],
        )

    uniform, normal = draw(place, seed=7)
    assert 2 <= uniform.min() < uniform.max() <= 6
    np.testing.assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [2.4, 4, 5.6], atol=0.02)
    np.testing.assert_allclose(np.quantile(normal, [0.02275, 0.5, 0.8413]), [-5, 1, 4], atol=0.06)
    for values, other in zip((uniform, normal), draw(place, seed=8), strict=True):
        for unrelated in (other, np.roll(values, 1)):
            assert abs(np.corrcoef(values.ravel(), unrelated.ravel())[0, 1]) < 0.01
    threads(1)
    again = draw(plo.CPUPlace(), seed=7)
    assert_same_bits(again[0], uniform)
    np.testing.assert_allclose(again[1], normal, rtol=2e-7)
