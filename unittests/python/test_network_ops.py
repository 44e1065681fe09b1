"""The ops around a network's convolutions, against NumPy."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import (
    assert_rounds_to,
    assert_same_bits,
    differentiate,
    kernels_on,
    runner,
    under_each_kernel,
)
from samples import FLOATS, INTEGERS

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def noise(shape, dtype, seed=0):
    """The values, and the same in float64."""
    values = np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)
    return values, values.astype(np.float64)


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def sum_to(full, shape):
    full = full.sum(tuple(range(full.ndim - len(shape))))
    return np.asarray(
        full.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)
    )


def rounded_twice(dtype):
    """Scales a magnitude, for terms that are stored in the dtype on the way."""
    return 1 + 2.0**19 * {"bfloat16": 2.0**-8, "float16": 2.0**-11}.get(dtype.name, 0)


def evaluate(place, build, *arrays):
    """What build(variables...) returns, on those arrays."""
    program = plo.Program()
    with plo.program_guard(program):
        variables = [plo.data(f"x{i}", array.shape, array.dtype) for i, array in enumerate(arrays)]
        fetches = build(*variables)
    feed = dict(zip(variables, arrays, strict=True))
    return plo.Executor(place).run(program, feed, fetches, plo.Scope())


@every_float
@pytest.mark.parametrize(("type", "slope"), [("relu", 0), ("leaky_relu", 0.25)])
def test_rectifiers(place, dtype, type, slope):
    x = np.tile([-np.inf, -2, 0, 3, np.inf, np.nan], 20001).astype(dtype)
    attrs = {"alpha": slope} if slope else {}
    out, gradient = differentiate(type, place, [x], attrs, np.full_like(x, 4))()
    expected = [-np.inf if slope else 0, -2 * slope + 0.0, 0, 3, np.inf, np.nan]
    assert_same_bits(out, np.tile(expected, 20001).astype(dtype))
    assert_same_bits(gradient, np.tile([4 * slope] * 3 + [4] * 3, 20001).astype(dtype))


@every_float
@pytest.mark.parametrize("after", [True, False])
def test_scale(place, dtype, after):
    (x, exact), (upstream, weights) = noise((3, 70), dtype), noise((3, 70), dtype, 1)
    attrs = {"scale": -3, "bias": 0.5, "bias_after_scale": after}
    out, gradient = differentiate("scale", place, [x], attrs, upstream)()
    assert_rounds_to(out, exact * -3 + 0.5 if after else (exact + 0.5) * -3, 16)
    assert_rounds_to(gradient, weights * -3, 16)


def test_cast_between_all_dtypes(place):
    dtypes = [*FLOATS, *INTEGERS, np.dtype(bool)]
    for source in dtypes:
        x = np.array([0, 1, 2.75, 100]).astype(source)
        results = evaluate(place, lambda x: [plo.ops.cast(x, out_dtype=d) for d in dtypes], x)
        for result, dtype in zip(results, dtypes, strict=True):
            assert_same_bits(result, x.astype(np.float64).astype(dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_cast_saturates(place, dtype):
    x, limits = np.array([-np.inf, -1e30, np.nan, 1e30, -0.9], np.float32), np.iinfo(dtype)
    (out,) = runner("cast", place, x, {"out_dtype": dtype})()
    assert out.tolist() == [limits.min, limits.min, 0, limits.max, 0]


def test_the_gradient_of_a_cast_has_the_inputs_dtype(place):
    x, upstream = np.ones(2, np.float32), np.array([2, 3], np.float16)
    gradient = differentiate("cast", place, [x], {"out_dtype": "float16"}, upstream)()[1]
    assert_same_bits(gradient, upstream.astype(np.float32))


BROADCASTS = [
    ((), ()),
    ((5, 70), (5, 70)),
    ((300, 70), (70,)),
    ((4, 6, 50, 41), (6, 1, 1)),
    ((4, 6, 5, 3), (4, 6, 1, 1)),
    ((4, 6, 5, 3), (6, 5, 3)),
    ((4, 1, 5, 1), (1, 6, 1, 3)),
    ((), (90, 1000)),
    ((7, 1), (3, 7, 2)),
    ((0, 3), (3,)),
    ((2, 0), (2, 1)),
]


@every_float
@pytest.mark.parametrize("type", ["elementwise_add", "elementwise_mul"])
def test_broadcasting(place, dtype, type):
    for shapes in BROADCASTS:
        (x, a), (y, b) = noise(shapes[0], dtype), noise(shapes[1], dtype, 1)
        upstream, weights = noise(np.broadcast_shapes(*shapes), dtype, 2)
        exact, slopes = (a + b, (1, 1)) if type == "elementwise_add" else (a * b, (b, a))
        for first in [x, channels_last(x)] if x.ndim == 4 else [x]:
            out, *gradients = differentiate(type, place, [first, y], {}, upstream)()
            assert_rounds_to(out, np.asarray(exact), np.abs(exact), shapes)
            for gradient, slope, shape in zip(gradients, slopes, shapes, strict=True):
                terms = np.asarray(weights * slope)
                size = sum_to(np.asarray(np.abs(terms)), shape)
                size *= rounded_twice(dtype) if type == "elementwise_mul" else 1
                assert_rounds_to(gradient, sum_to(terms, shape), size, shapes)


def test_paddles_axis_and_wrapping_integers(place):
    x, y = np.full((2, 3, 4), 100, np.int8), np.array([1, 2, 30], np.int8)
    (out,) = runner("elementwise_add", place, x, {"axis": 1}, None, y)()
    assert_same_bits(out, x + y[:, None])
    (out,) = runner("elementwise_mul", place, y, {"axis": 1}, None, x)()
    assert_same_bits(out, x * y[:, None])


def test_broadcasting_unknown_sizes(program):
    total = plo.ops.elementwise_add(plo.data("x", [None, 3, 1]), plo.data("y", [None, None, None]))
    assert total.shape == (-1, 3, -1)
    for x, y in [(1, 4), (4, 1), (4, 4), (0, 1), (1, 0)]:
        unknowns = {"x[0]": x, "y[0]": y, "y[1]": 1, "y[2]": 2}
        assert program._core.shape(total._id, unknowns) == [*np.broadcast_shapes((x,), (y,)), 3, 2]


PRODUCTS = [
    ((3, 4), (4, 5)),
    ((70, 300), (300, 210)),
    ((1, 520), (520, 33)),
    ((4,), (4,)),
    ((4,), (2, 4, 5)),
    ((2, 3, 4), (4,)),
    ((2, 3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((2, 6, 3, 4), (2, 6, 4, 5)),
    ((2, 1, 3, 3, 4), (4, 1, 4, 5)),
    ((0, 4), (4, 5)),
    ((3, 0), (0, 5)),
    ((0, 3, 4), (1, 4, 5)),
    ((3, 4), (0, 4, 5)),
]


def product_and_gradients(a, b, weights):
    left, right = (a[None] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    weights = weights.reshape((left @ right).shape)
    gradients = weights @ right.swapaxes(-1, -2), left.swapaxes(-1, -2) @ weights
    return [
        np.asarray(a @ b),
        sum_to(gradients[0], left.shape).reshape(a.shape),
        sum_to(gradients[1], right.shape).reshape(b.shape),
    ]


@every_float
@pytest.mark.parametrize(
    "turns", [(False, False), (True, False), (False, True), (True, True)], ids=str
)
def test_matmul_on_every_kernel(place, dtype, turns):
    def turn(array, index):
        return array.swapaxes(-1, -2) if turns[index] and array.ndim > 1 else array

    attrs = {"transpose_X": turns[0], "transpose_Y": turns[1], "alpha": 0.5}
    for shapes in PRODUCTS:
        (x, a), (y, b) = noise(shapes[0], dtype), noise(shapes[1], dtype, 1)
        upstream, weights = noise(np.shape(a @ b), dtype, 2)
        expected, sizes = (
            product_and_gradients(a, b, weights),
            product_and_gradients(*map(np.abs, (a, b, weights))),
        )
        # The products of a broadcast batch are stored before they are summed.
        slack = rounded_twice(dtype) if a.shape[:-2] != b.shape[:-2] else 1
        run = differentiate("matmul", place, [turn(x, 0), turn(y, 1)], attrs, upstream)
        for op in ("matmul", "matmul_grad"):
            results = dict(under_each_kernel(op, place, run))
            assert list(results) == kernels_on(op, place)
            for kernel, (out, *gradients) in results.items():
                assert_rounds_to(out, expected[0] / 2, sizes[0], (kernel, shapes))
                for i, gradient in enumerate(gradients):
                    assert_rounds_to(
                        turn(gradient, i),
                        expected[i + 1] / 2,
                        sizes[i + 1] * slack,
                        (kernel, shapes),
                    )


@every_float
@pytest.mark.parametrize("mode", [{}, {"is_test": True}, {"use_global_stats": True}], ids=str)
@pytest.mark.parametrize("layout", ["first", "strided", "last"])
def test_batch_norm(place, dtype, mode, layout):
    wide = np.dtype(np.float64 if dtype == np.float64 else np.float32)
    for shape in [(9, 300), (3, 5, 7), (6, 3, 40, 61), (2, 1, 3, 4, 5)]:
        (x, a), (upstream, weights) = noise(shape, dtype), noise(shape, dtype, 1)
        per_channel = [noise(shape[1:2], wide, seed)[0] for seed in range(4)]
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


def test_reshape(program, place):
    x = plo.data("x", [None, 2, 3, 4])
    flat = plo.ops.reshape(x, shape=[0, -1])
    assert (flat.shape, plo.ops.reshape(x, shape=[-1, 6]).shape) == ((-1, 24), (-1, 6))
    fetches = [flat, *plo.gradients(flat, x, flat)]
    for batch in (0, 5):
        value = channels_last(noise((batch, 2, 3, 4), np.float32)[0])
        out, gradient = plo.Executor(place).run(program, {x: value}, fetches)
        assert_same_bits(out, value.reshape(batch, 24))
        assert_same_bits(gradient, value)


@every_float
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_concat(place, dtype, axis):
    whole = noise((6, 6, 6, 6), dtype)[0]
    parts = np.split(whole, [1, 1, 4], axis)
    for inputs in (parts, [*parts[:3], channels_last(parts[3])]):
        out, *gradients = differentiate("concat", place, inputs, {"axis": axis}, whole)()
        for actual, expected in zip([out, *gradients], [whole, *parts], strict=True):
            assert_same_bits(actual, expected)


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
            (noise(shape, np.float64)[0] + 200).astype(dtype),
            noise(shape, dtype, 1),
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
        x, exact = noise(shape, dtype)
        logs = log_softmax(exact, axis)
        upstream, weights = noise(logs.sum(axis, keepdims=True).shape, dtype, 1)
        label = np.random.default_rng(0).integers(-1, shape[axis], upstream.shape)
        share = (
            np.expand_dims(np.arange(shape[axis]), [i for i in range(x.ndim) if i != axis % x.ndim])
            == label
        )
        if labels == "soft":
            label, share = map(np.abs, noise(shape, dtype, 2))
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


F32 = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("type", "inputs", "attrs", "error", "message"),
    [
        ("relu", [F32.astype("int32")], {}, TypeError, "X must have one of the dtypes"),
        ("cast", [F32], {"out_dtype": "int8", "in_dtype": "int8"}, TypeError, "X must have the dtype int8"),
        ("elementwise_add", [F32, F32.T], {}, ValueError, "Y must match the shape of X, [2, 3], except where either has size 1, got the shape [3, 2]"),
        ("elementwise_add", [F32, F32[0]], {"axis": 2}, ValueError, "axis must be at most the difference of the ranks, 1, got 2"),
        ("elementwise_mul", [F32, F32.astype("float64")], {}, TypeError, "Y must have the dtype float32"),
        ("matmul", [F32, F32], {}, ValueError, "Y must have 3 rows, to match X of [2, 3]"),
        ("matmul", [F32[0, 0], F32], {}, ValueError, "X must have an axis"),
        ("matmul", [np.ones((2, 1, 1)), np.ones((3, 1, 1))], {}, ValueError, "Y must match the batch of X"),
        ("batch_norm", [F32, *[F32[:, 0]] * 4], {}, ValueError, "Scale must have the shape [3]"),
        ("batch_norm", [F32[0], *[F32[0]] * 4], {}, ValueError, "X must have a batch axis and a channel axis"),
        ("reshape", [F32], {"shape": [4, -1]}, ValueError, "shape must hold as many elements as X, of [2, 3], got [4, -1]"),
        ("reshape", [F32], {"shape": [-1, -1]}, ValueError, "at most one -1"),
        ("reshape", [F32], {"shape": [6, 1, 0]}, ValueError, "may have a 0 only where X"),
        ("concat", [[F32, F32.T]], {}, ValueError, "X must hold tensors that differ only on axis 0"),
        ("concat", [[F32, F32[0]]], {"axis": 1}, ValueError, "X must hold tensors of one rank"),
        ("softmax", [F32], {"axis": 2}, ValueError, "axis must be from -2 to 1, as X has 2 axes, got 2"),
        ("arg_max", [F32[:, :0]], {}, ValueError, "X must have something to choose from"),
        ("softmax_with_cross_entropy", [F32, np.zeros(3, "int64")], {}, ValueError, "Label must have the shape [2, 1] or [2]"),
        ("softmax_with_cross_entropy", [F32, F32], {}, TypeError, "Label must have one of the dtypes int32, int64"),
        ("uniform_random", [], {"shape": [1], "min": 2}, ValueError, "max must be at least min, 2"),
        ("gaussian_random", [], {"shape": [1], "std": np.inf}, ValueError, "std must be finite"),
        ("assign_value", [], {"shape": [3], "values": [1, 2]}, ValueError, "shape must hold the 2 values"),
        ("sgd", [F32, F32, F32], {}, ValueError, "LearningRate must have one element"),
        ("momentum", [F32, F32, F32.T, F32[0, 0]], {}, ValueError, "Velocity must have the shape of Param"),
    ],
)  # fmt: skip
def test_errors(program, type, inputs, attrs, error, message):
    with pytest.raises(error) as caught:
        getattr(plo.ops, type)(*inputs, **attrs)
    assert str(caught.value).startswith(f"{type}: ")
    assert message in str(caught.value)
