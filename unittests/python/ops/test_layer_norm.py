"""Layer normalization at the edges of the CPU's kernel for rows, and where that hands rows on."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits, differentiate
from samples import FLOATS, noise

CPU = plo.CPUPlace()


def exactly(x, scale, bias, upstream, epsilon=1e-5):
    """The result and the three gradients, each with the size of its terms."""
    x, scale, bias, upstream = (np.float64(each) for each in (x, scale, bias, upstream))
    centred = x - x.mean(1, keepdims=True)
    inverse = 1 / np.sqrt(np.square(centred).mean(1, keepdims=True) + epsilon)
    z, g = centred * inverse, upstream * scale
    slope = (g - g.mean(1, keepdims=True) - z * (g * z).mean(1, keepdims=True)) * inverse
    size = np.abs(z) + 1
    return [
        (z * scale + bias, size * np.abs(scale) + np.abs(bias)),
        (slope, np.abs(g).max(1, keepdims=True) * inverse * size),
        ((upstream * z).sum(0), (np.abs(upstream) * size).sum(0)),
        (upstream.sum(0), np.abs(upstream).sum(0)),
    ]


def operands(rows, length, dtype):
    x, upstream = (noise(rows, length) + 3).astype(dtype), noise(length, rows).T.astype(dtype)
    return x, noise(length), noise(2, length)[1], np.ascontiguousarray(upstream)


@pytest.mark.parametrize("dtype", [each for each in FLOATS if each.itemsize < 8], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1), (70, 3), (13, 16), (5001, 37), (300, 96), (9, 1100), (40, 4096), (3, 4097)]
)
def test_results_and_gradients_on_any_threads(shape, dtype, threads):
    *inputs, upstream = arrays = operands(*shape, dtype)
    run = differentiate("layer_norm", CPU, inputs, {}, upstream)
    threads(1)
    first = run()
    for actual, (exact, size) in zip(first, exactly(*arrays), strict=True):
        assert_rounds_to(actual, exact, size)
    threads(5)
    for actual, expected in zip(run(), first, strict=True):
        assert_same_bits(actual, expected)


def test_without_a_scale_or_a_bias():
    x, scale, bias, upstream = operands(20, 45, "float32")
    results = differentiate("layer_norm", CPU, [x], {}, upstream)()
    for actual, pair in zip(results, exactly(x, 1, 0, upstream), strict=False):
        assert_rounds_to(actual, *pair)
    assert_rounds_to(plo.ops.layer_norm(x, scale), *exactly(x, scale, 0, upstream)[0])
    assert_rounds_to(plo.ops.layer_norm(x, None, bias), *exactly(x, 1, bias, upstream)[0])


@pytest.mark.parametrize("epsilon", [1e-5, 1e-70])
def test_extreme_rows_among_ordinary_ones(epsilon):
    x, scale, bias, upstream = operands(24, 101, "float32")
    plain = plo.ops.layer_norm(x, scale, bias, epsilon=epsilon)
    x[0] *= 1e30
    x[5] *= 1e-30
    x[6] += 1e6
    x[7], x[8] = 0.3, 3e38
    x[23, [25, 50, 75]] = 1e4
    attrs = {"epsilon": epsilon}
    results = differentiate("layer_norm", CPU, [x, scale, bias], attrs, upstream)()
    for actual, pair in zip(results, exactly(x, scale, bias, upstream, epsilon), strict=True):
        assert_rounds_to(actual, *pair)
    np.testing.assert_array_equal(results[0][7:9], [bias, bias])

    x[12, 0], x[14, -1] = np.nan, np.inf
    y, slope, *_ = differentiate("layer_norm", CPU, [x, scale, bias], attrs, upstream)()
    for each in (y, slope):
        assert np.isnan(each[[12, 14]]).all() and np.isnan(each).sum() == 2 * x.shape[1]
    assert_same_bits(y[[11, 13, 15]], plain[[11, 13, 15]])
