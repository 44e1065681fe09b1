"""Pyramids, maxima over channels, blurred, stochastic and fractional pooling."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import paddle_lite_ops as plo
from harness import runner
from operands import channels_last, evaluate, noise_and_exact
from paddle_lite_ops import conventions

both_orders = pytest.mark.parametrize("order", [np.asarray, channels_last])


@both_orders
@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("sizes", [(13, 8), (5, 1), (4, 7)])
def test_spp_is_a_pooling_for_each_level(place, order, kind, sizes):
    x, levels = noise_and_exact((2, 3, *sizes), "float64")[0], []
    for bins in (1, 2, 4):
        window = [-(-size // bins) for size in sizes]
        spare = [k * bins - size for k, size in zip(window, sizes, strict=True)]
        pads = [(0, 0)] * 2 + [((n + 1) // 2, n // 2) for n in spare]
        blocks = np.pad(x, pads, constant_values=np.nan).reshape(2, 3, bins, window[0], bins, -1)
        real = ~np.isnan(blocks)
        mean = blocks.sum((3, 5), where=real) / real.sum((3, 5)).clip(1)
        levels.append(mean if kind == "avg" else blocks.max((3, 5), where=real, initial=-np.inf))
    (out,) = runner("spp", place, order(x), {"pyramid_height": 3, "pooling_type": kind})()
    np.testing.assert_allclose(
        out, np.hstack([level.reshape(2, -1) for level in levels]), atol=1e-14
    )


@both_orders
@pytest.mark.parametrize("channels", [3, 6])
def test_maxout_takes_adjacent_channels_and_the_first_of_equals(place, order, channels):
    x = np.round(noise_and_exact((2, channels, 3, 4), "float32")[0])
    groups = x.reshape(2, -1, 3, 3, 4)
    dy = noise_and_exact(groups[:, :, 0].shape, "float32")[0]
    out, dx = runner("maxout", place, order(x), {"groups": 3}, dy)()
    first = np.arange(3).reshape(3, 1, 1) == groups.argmax(2)[:, :, None]
    np.testing.assert_equal([out, dx], [groups.max(2), (first * dy[:, :, None]).reshape(x.shape)])
    (last,) = runner("maxout", place, np.moveaxis(x, 1, -1), {"groups": 3, "axis": 3})()
    np.testing.assert_equal(np.moveaxis(last, -1, 1), out)
    assert np.isnan(runner("maxout", place, np.float32([[1, np.nan, 2]]), {"groups": 3})()[0])


@both_orders
@pytest.mark.parametrize("count", [1, 3])
def test_darknets_depth_pooling_takes_strided_channels(place, order, count):
    x = noise_and_exact((2, 7, 3, 4), "float32")[0]
    x[0, 0] = np.nan
    attrs = conventions.darknet("maxpool", maxpool_depth=1, out_channels=count, size=3)
    expected = np.stack([np.nanmax(x[:, c::count], 1) for c in range(count)], 1)
    np.testing.assert_equal(runner("depth_max_pool", place, order(x), attrs)()[0], expected)


@pytest.mark.parametrize("antialiasing", [0, 1, 2])
def test_darknets_antialiased_pooling_blurs_at_the_stride(place, antialiasing):
    x = noise_and_exact((1, 2, 7, 8), "float64")[0]
    padded = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=-np.inf)
    pooled = sliding_window_view(padded, (2, 2), (2, 3)).max((4, 5))
    taps = np.float64({0: [1], 1: [0.25, 0.5, 0.25], 2: [0.5, 0.5]}[antialiasing])
    pooled = np.pad(pooled, [(0, 0)] * 2 + [(antialiasing % 2,) * 2] * 2)
    expected = sliding_window_view(pooled, (len(taps),) * 2, (2, 3)) @ taps @ taps
    section = {"size": 2, "stride": 2, "antialiasing": antialiasing}
    (out,) = evaluate(place, lambda x: [plo.layers.darknet_maxpool(x, **section)], x)
    np.testing.assert_allclose(out, expected[..., ::2, ::2], atol=1e-14)


def test_stochastic_pooling_picks_in_proportion(place):
    attrs = conventions.caffe("Pooling", pool="STOCHASTIC", kernel_size=2, stride=2) | {"seed": 3}
    x = np.tile(np.float32([[1, 0, 5], [3, 4, 0], [0, 0, 0]]), (40, 100, 1, 1))

    def build(x, step):
        out = plo.ops.stochastic_pool2d(x, step, **attrs)
        return [out, *plo.gradients(plo.ops.reduce_sum(out, reduce_all=True), x)]

    out, dx = evaluate(place, build, x, np.array([0]))
    np.testing.assert_allclose(
        dx.mean((0, 1)), [[1 / 8, 0, 1], [3 / 8, 1 / 2, 0], [1, 0, 1]], atol=0.025
    )
    np.testing.assert_equal(out[..., 0, 0], (dx * x)[..., :2, :2].sum((2, 3)))
    np.testing.assert_equal(
        evaluate(plo.CPUPlace(), build, channels_last(x), np.array([0])), [out, dx]
    )
    assert (evaluate(place, build, x, np.array([1]))[0] != out).any()
    (expected,) = runner("stochastic_pool2d", place, x[:1, :1], attrs | {"is_test": True})()
    assert expected.ravel().tolist() == [26 / 8, 5, 0, 0]


@both_orders
def test_fractional_pooling_draws_new_windows_in_each_run(place, order, program):
    values = noise_and_exact((2, 3, 17, 20), "float32")[0]
    x = plo.data("x", [None, 3, None, None])
    out, mask = plo.ops.fractional_max_pool(x, ksize=2, output_ratio=0.7)
    fetches = [out, mask, *plo.gradients(plo.ops.reduce_sum(out, reduce_all=True), x)]
    executor, scope = plo.Executor(place), plo.Scope()
    runs = [executor.run(program, {x: order(values)}, fetches, scope) for _ in range(2)]
    for out, mask, dx in runs:
        assert out.shape == (2, 3, 11, 14)
        np.testing.assert_equal(plo.ops.gather_from_planes(values, mask), out)
        counts = [np.bincount(plane.ravel(), minlength=340) for plane in mask.reshape(6, -1)]
        np.testing.assert_equal(dx.reshape(6, -1), counts)
    assert (runs[0][1] != runs[1][1]).any()
