"""The ops that rescale channels, against NumPy."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, differentiate, runner
from operands import channels_last, every_float, noise_and_exact
from samples import FLOATS, Sample, noise


@every_float
@pytest.mark.parametrize("mode", [{}, {"is_test": True}, {"use_global_stats": True}], ids=str)
@pytest.mark.parametrize("layout", ["first", "strided", "last"])
def test_batch_norm(place, dtype, mode, layout):
    wide = np.dtype(np.float64 if dtype == np.float64 else np.float32)
    for shape in [(9, 300), (3, 5, 7), (6, 3, 40, 61), (2, 1, 3, 4, 5)]:
        (x, a), (upstream, weights) = (
            noise_and_exact(shape, dtype),
            noise_and_exact(shape, dtype, 1),
        )
        per_channel = [noise_and_exact(shape[1:2], wide, seed)[0] for seed in range(4)]
        per_channel[3] = np.abs(per_channel[3]) + 0.5
        others = (0, *range(2, len(shape)))
        scale, bias, mean, variance = (
            np.expand_dims(v.astype(np.float64), others) for v in per_channel
        )
        if not mode:
            mean, variance = a.mean(others, keepdims=True), a.var(others, keepdims=True)
        inverse = 1 / np.sqrt(variance + 1e-3)
        normal = (a - mean) * inverse
        sums = [terms.sum(others, keepdims=True) for terms in (weights * normal, weights)]
        count = a.size / shape[1]
        kept = weights if mode else weights - sums[1] / count - normal * sums[0] / count
        statistics = [-sums[1] * scale * inverse, -sums[0] * scale * inverse**2 / 2]

        put = {
            "first": np.asarray,
            "strided": channels_last,
            "last": lambda v: np.moveaxis(v, 1, -1),
        }[layout]
        attrs = mode | {"epsilon": 1e-3, "data_layout": "NHWC" if layout == "last" else "NCHW"}
        y, x_gradient, *rest = differentiate(
            "batch_norm", place, [put(x), *per_channel], attrs, put(upstream)
        )()
        assert_rounds_to(y, put(normal * scale + bias), 8)
        assert_rounds_to(x_gradient, put(kept * scale * inverse), 8)
        for actual, exact in zip(
            rest, sums + [value * bool(mode) for value in statistics], strict=True
        ):
            assert_rounds_to(actual, exact.ravel(), 2 * count)


def test_batch_norm_keeps_running_statistics_and_does_not_cancel(place):
    main, startup, scope, executor = plo.Program(), plo.Program(), plo.Scope(), plo.Executor(place)
    with plo.program_guard(main, startup):
        y = plo.layers.batch_norm(plo.data("x", [None, 2]), momentum=0.75, name="norm")
    executor.run(startup, scope=scope)
    x = np.array([[1e4 + 1, 0], [1e4 - 1, 6]] * 5000, np.float32)
    np.testing.assert_allclose(
        executor.run(main, {"x": x}, y, scope)[0][:2], [[1, -1], [-1, 1]], 1e-4
    )
    executor.run(main, {"x": x[:0]}, y, scope)
    executor.run(main.clone(for_test=True), {"x": x}, y, scope)
    assert (scope["norm.running_mean"].tolist(), scope["norm.running_var"].tolist()) == (
        [2500, 0.75],
        [1, 3],
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", ["first", "last", "strided"])
def test_lrn_and_affine_channel(place, layout, dtype):
    x, sample = noise(2, 7, 3, 5).astype(dtype), Sample((), {}, layout)
    wide, named = x.astype(np.float64), "NHWC" if layout == "last" else "NCHW"
    for n, beta in ((1, 0.75), (4, 0.75), (5, 0.4), (20, 2)):
        sums = [(wide[:, max(c - (n - 1) // 2, 0) : c + n // 2 + 1] ** 2).sum(1) for c in range(7)]
        exact = wide / (2 + 0.5 * np.stack(sums, 1)) ** beta
        attrs = {"n": n, "alpha": 0.5, "beta": beta, "data_format": named}
        assert_rounds_to(
            sample.take_out(runner("lrn", place, sample.place_in(x), attrs)()[0]), exact, 1
        )
    scale, bias = noise(2, 7).astype("float64" if dtype == np.float64 else "float32")
    attrs = {"min": 0, "data_layout": named}
    (out,) = runner("affine_channel", place, sample.place_in(x), attrs, None, scale, bias)()
    assert_rounds_to(
        sample.take_out(out), np.maximum(wide * scale[:, None, None] + bias[:, None, None], 0), 4
    )


@pytest.mark.parametrize(("name", "same_as"), [("NLC", "NHWC"), ("NDHWC", "NHWC"), ("NCL", "NCHW")])
def test_an_op_of_any_rank_takes_every_name_of_a_layout(name, same_as):
    x, factors = noise(3, 3, 3, 3), np.float32([1, 2, 3])
    for call in (
        lambda layout: plo.ops.lrn(x, n=2, alpha=1.0, data_format=layout),
        lambda layout: plo.ops.affine_channel(x, factors, factors, data_layout=layout),
        lambda layout: plo.ops.batch_norm(x, *[factors] * 4, data_layout=layout),
    ):
        np.testing.assert_array_equal(call(name), call(same_as), strict=True)


@pytest.mark.parametrize("is_test", [False, True])
def test_fused_norm_keeps_pytorchs_buffers(place, is_test):
    x, scope, main = noise(3, 2, 5), plo.Scope(), plo.Program()
    start = {"mean": np.ones(2), "variance": np.ones(2), "batches": np.array(7)}
    with plo.program_guard(main, plo.Program()):
        create = main.global_block().create_var
        kept = {name: create(name, v.shape, v.dtype, True) for name, v in start.items()}
        given = plo.data("x", x.shape, "float64")
        y = plo.ops.fused_norm(given, **kept, momentum=0.75, unbiased=True, is_test=is_test)
    for name, value in start.items():
        scope[name] = value
    plo.Executor(place).run(main, {"x": x.astype("float64")}, [y], scope=scope)
    moments = x.mean((0, 2), "float64"), x.var((0, 2), "float64", ddof=1)
    for name, moment in zip(start, moments, strict=False):
        np.testing.assert_allclose(scope[name], 1 if is_test else 0.75 + moment / 4)
    assert scope["batches"] == 8 - is_test
