"""The loop layer at its boundaries: chunks, vectors, rows, splits, alignments and threads."""

import math

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import SUPPORT, assert_rounds_to, assert_same_bits, differentiate, run_python, runner
from operands import evaluate, every_float, in_any_order, noise_and_exact, sum_to
from samples import FLOATS

CPU = plo.CPUPlace()
SIZES = [1, 1, 2, 3, 4, 7, 8, 16, 33, 49, 257, 600, 1031]


def any_shape(random, most=200_000):
    while math.prod(shape := random.choice(SIZES, random.integers(1, 6)).tolist()) > most:
        pass
    return tuple(shape)


def small_integers(random, shape, dtype):
    """Every float dtype holds them and their products exactly."""
    return random.integers(-7, 8, shape).astype(dtype)


@every_float
def test_any_broadcast_and_its_gradients(place, dtype):
    random = np.random.default_rng(dtype.num)
    for _ in range(60):
        full = np.array(any_shape(random))
        shapes = [tuple(np.where(random.random(len(full)) < 0.35, 1, full)) for _ in "xy"]
        x, y = (in_any_order(random, small_integers(random, shape, dtype)) for shape in shapes)
        a, b = x.astype(np.float64), y.astype(np.float64)
        upstream = small_integers(random, (a * b).shape, dtype)
        expected = (
            a * b,
            *(
                sum_to(upstream.astype(np.float64) * other, shape)
                for other, shape in zip((b, a), shapes, strict=True)
            ),
        )
        results = differentiate("elementwise_mul", place, [x, y], {}, upstream)()
        for actual, exact in zip(results, expected, strict=True):
            np.testing.assert_array_equal(actual, exact.astype(dtype), str(shapes))


REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
SPLIT = [
    ((3, 400_003), [1]),
    ((150_001, 3), [0]),
    ((40, 5, 3001), [0, 2]),
    ((2, 9000, 70), [1]),
    ((2000, 2500), [0]),
]


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("int32"), np.dtype("int64")], ids=str)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_any_reduction_and_its_gradient(place, name, dtype):
    random, is_float = np.random.default_rng(dtype.num), dtype in FLOATS
    if name == "mean" and not is_float:
        with pytest.raises(TypeError, match="X must have one of the dtypes"):
            plo.ops.reduce_mean(np.ones(2, dtype))
        return
    shapes = [any_shape(random) for _ in range(30)]
    drawn = [(s, random.permutation(len(s))[: random.integers(1, 4)].tolist()) for s in shapes]
    for shape, axes in drawn + SPLIT[: 5 if dtype == np.float32 else 3]:
        x, keep = in_any_order(random, small_integers(random, shape, dtype)), random.random() < 0.5
        exact = REDUCTIONS[name](x.astype(np.float64), tuple(axes), keepdims=True)
        result_shape = exact.shape if keep else exact.squeeze(tuple(axes)).shape or (1,)
        upstream = small_integers(random, result_shape, dtype) if is_float else None
        attrs = {"dim": [axis - len(shape) * (axis % 2) for axis in axes], "keep_dim": keep}
        out, *gradients = runner(f"reduce_{name}", place, x, attrs, upstream)()
        label = f"{shape} {attrs}"
        assert_rounds_to(
            out, exact.reshape(result_shape), np.abs(exact).reshape(result_shape) * is_float, label
        )
        for gradient in gradients:
            share = {"sum": np.ones(shape), "mean": np.full(shape, exact.size / x.size)}
            spread = upstream.astype(np.float64).reshape(exact.shape) * share.get(
                name, x.astype(np.float64) == exact
            )
            assert_rounds_to(gradient, spread, np.abs(spread), label)


def test_reductions_at_the_extremes(place):
    def reduce(name, x, **attrs):
        return runner(f"reduce_{name}", place, x, attrs)()[0].tolist()

    assert reduce("sum", np.float32([3e38, 3e38, -3e38] * 40 + [-3e38] * 40)) == [0]
    assert reduce("mean", np.float64([1e308] * 64)) == [1e308]
    assert reduce("sum", np.int32([2**31 - 1, 1])) == [-(2**31)]
    assert reduce("min", np.int64([2**63 - 1, -(2**63)])) == [-(2**63)]
    assert reduce("max", np.float32([-np.inf] * 50)) == [-np.inf]
    assert reduce("sum", np.zeros((0, 2), "float32")) == [0, 0]
    assert reduce("sum", np.float32([[1, 2], [3, 4]]), dim=[]) == [10]
    assert reduce("max", np.float32([[1, 2], [3, 4]]), dim=[9], reduce_all=True, keep_dim=True) == [
        [4]
    ]
    assert reduce("sum", np.array(5, "float32")) == [5]
    assert np.isnan(reduce("mean", np.zeros((0, 2), "float32"))).all()
    for name in ("max", "min"):
        for at in (0, 31, 32, 99):
            x = np.where(np.arange(100) == at, np.nan, 1).astype("float32")
            out, gradient = runner(f"reduce_{name}", place, x, {}, np.float32([2]))()
            assert np.isnan(out).all() and gradient.tolist() == (2 * np.isnan(x)).tolist()


def test_arg_max_over_long_and_split_lines(place):
    random = np.random.default_rng(0)
    for shape, (axis, *_) in [*SPLIT, ((1, 3_000_001), [1]), ((5, 1, 3), [1])]:
        x = random.integers(0, 50_000, shape).astype("float32")
        assert_same_bits(runner("arg_max", place, x, {"axis": axis})()[0], x.argmax(axis))


LINES = [
    (3, 2047, 1),
    (2, 2049, 1),
    (1, 300_001, 1),
    (301, 16, 1),
    (500, 3, 1),
    (9, 1, 5),
    (2, 21, 300),
    (1, 70_000, 3),
    (3, 100, 16),
    (2, 4096, 1),
]


@every_float
@pytest.mark.parametrize("type", ["softmax", "log_softmax"])
def test_softmax_on_every_kind_of_line(place, type, dtype):
    for shape in LINES:
        (x, exact), (upstream, weights) = (noise_and_exact(shape, dtype, seed) for seed in (0, 1))
        out, gradient = differentiate(type, place, [x], {"axis": 1}, upstream)()
        shifted = exact - exact.max(1, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).astype(np.longdouble).sum(1, keepdims=True)).astype(
            float
        )
        if type == "softmax":
            stored = out.astype(np.float64)
            centred = weights - (stored * weights).sum(1, keepdims=True)
            centred -= (stored * centred).sum(1, keepdims=True)
            assert_rounds_to(out, np.exp(logs), 2 * np.exp(logs), shape)
            assert_rounds_to(gradient, stored * centred, 4 * stored, shape)
        else:
            slopes = weights - np.exp(logs) * weights.sum(1, keepdims=True)
            size = np.abs(weights) + 2 * np.exp(logs) * np.abs(weights).sum(1, keepdims=True)
            assert_rounds_to(out, logs, 1 + np.abs(logs), shape)
            assert_rounds_to(gradient, slopes, size, shape)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_transposes_across_tiles(place, dtype):
    random = np.random.default_rng(0)
    for shape in [(3, 5001), (5001, 2), (130, 259), *(any_shape(random) for _ in range(40))]:
        x = random.integers(0, 250, shape).astype(dtype)
        axes = random.permutation(x.ndim) if x.ndim > 2 else np.arange(x.ndim)[::-1]
        assert_same_bits(
            runner("transpose", place, x, {"axis": axes})()[0], x.transpose(axes), shape
        )


@every_float
@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [
        ("replicate", "edge"),
        ("reflect", "reflect"),
        ("circular", "wrap"),
        ("symmetric", "symmetric"),
    ],
)
def test_pads_of_wide_rows_and_wide_borders(place, mode, numpy_mode, dtype):
    random = np.random.default_rng(dtype.num)
    for shape, cells in [
        ((2, 3, 40, 700), [0, 0, 3, 2]),
        ((1, 70_001), [0, 9]),
        ((1, 2, 3, 4), [0, 1, 17, 30]),
        ((2, 9, 30, 5), [0, 2, 40, 0]),
    ]:
        x = in_any_order(random, small_integers(random, shape, dtype))
        sides = [(side, side // 2) for side in cells]
        sources = np.pad(np.arange(x.size).reshape(shape), sides, numpy_mode)
        upstream = small_integers(random, sources.shape, dtype)
        out, gradient = runner(
            "pad", place, x, {"paddings": np.ravel(sides), "mode": mode}, upstream
        )()
        sums = np.bincount(sources.ravel(), upstream.astype(np.float64).ravel())
        np.testing.assert_array_equal(out, x.ravel()[sources])
        np.testing.assert_array_equal(gradient, sums.reshape(shape).astype(dtype))


@every_float
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular", "symmetric"])
def test_a_pad_that_turns_its_result(place, mode, dtype):
    random = np.random.default_rng(dtype.num)
    for shape, cells in [
        ((2, 64, 13, 21), [0, 0, 0, 0, 1, 2, 3, 0]),
        ((3, 200, 3, 5, 4), [0, 0, 0, 0, 1, 1, 0, 0, 2, 2]),
        ((2, 32, 40, 7), [1, 0, 0, 0, 0, 0, 0, 5]),
        ((2, 40, 9, 6), [0, 0, 0, 0, 2, 2, 0, 0]),
        ((2, 48, 4, 4), [0, 0, 8, 0, 1, 1, 1, 1]),
        ((2, 33, 4, 4), [0, 0, 0, 0, 1, 1, 9, 9]),
    ]:
        x = np.moveaxis(small_integers(random, (shape[0], *shape[2:], shape[1]), dtype), -1, 1)
        attrs = {"paddings": cells, "mode": mode, "pad_value": -3}
        upstream = small_integers(random, np.add(shape, np.reshape(cells, (-1, 2)).sum(1)), dtype)
        turned = runner("pad", place, x, attrs | {"row_major": True}, upstream)()
        expected = runner("pad", CPU, np.ascontiguousarray(x), attrs, upstream)()
        assert turned[0].flags.c_contiguous
        for actual, wanted in zip(turned, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def every_magnitude():
    spread = np.arange(0, 2**32, 4099, np.uint64).astype(np.uint32).view(np.float32)
    special = [0, -0.0, np.inf, -np.inf, 1, -1, 88.72283, 88.72284, -103.97, -87.33655, 1e-45]
    return np.concatenate([spread, np.float32(special), np.linspace(-5, 5, 200_001, dtype="f")])


FUNCTIONS = [
    ("exp", {}, np.exp),
    ("log", {}, np.log),
    ("tanh", {}, np.tanh),
    ("erf", {}, np.vectorize(math.erf)),
    *(
        ("pow", {"factor": y}, lambda x, y=y: x**y)
        for y in (0, 0.5, -1, 2, 3, 5, -4, -2.5, 100, 1e10, np.inf, np.nan)
    ),
]


@pytest.mark.parametrize(("type", "attrs", "function"), FUNCTIONS, ids=lambda part: str(part)[:16])
def test_a_float32_function_is_within_its_last_places(place, type, attrs, function):
    x = every_magnitude()
    (out,) = runner(type, place, x, attrs)()
    with np.errstate(all="ignore"):
        exact = np.array([function(x.astype(np.float64))])[0]
        if attrs.get("factor") == 0.5:  # NumPy takes a root instead.
            exact = np.where(np.isinf(x), np.inf, np.abs(exact))
        rounded = exact.astype(np.float32)
        is_ordinary = np.isfinite(rounded) & np.isfinite(out) & (exact != 0)
        places = np.abs(out - exact)[is_ordinary] / np.spacing(np.abs(rounded[is_ordinary]))
    assert places.max(initial=0) <= (2 if place == CPU else 4)  # CUDA promises 4 for powf.
    assert_same_bits(out[~is_ordinary], rounded[~is_ordinary])


def results_to_compare():
    def build(x, y):
        outs = [
            *(getattr(plo.ops, type)(x) for type in ("exp", "tanh", "erf", "sigmoid")),
            plo.ops.elementwise_mul(x, y),
            *(plo.ops.reduce_sum(x, dim=axes) for axes in ([0], [1], [2], [0, 2], [])),
            *(op(x, axis=axis) for op in (plo.ops.softmax, plo.ops.log_softmax) for axis in (1, 2)),
        ]
        return outs + [plo.gradients(plo.ops.tanh(out), x)[0] for out in outs]

    return [
        result
        for dtype in FLOATS[:3]
        for result in evaluate(
            CPU, build, *(noise_and_exact(s, dtype)[0] for s in ((3, 301, 259), (301, 1)))
        )
    ]


def test_threads_change_no_bit_and_instruction_sets_only_the_last(threads, tmp_path):
    threads(1)
    expected = results_to_compare()
    threads(5)
    for actual, wanted in zip(results_to_compare(), expected, strict=True):
        assert_same_bits(actual, wanted)
    np.savez(path := tmp_path / "results", *(result.astype(np.float64) for result in expected))
    code = f"""
        import runpy, sys, numpy as np
        sys.path.append({str(SUPPORT)!r})
        results = runpy.run_path({__file__!r})["results_to_compare"]()
        for actual, wanted in zip(results, np.load({f"{path}.npz"!r}).values(), strict=True):
            error = np.abs(actual.astype(float) - wanted).max() / max(np.abs(wanted).max(), 1)
            assert error <= {{2: 2e-3, 4: 1e-5, 8: 0}}[actual.itemsize], error
        print(len(results))
    """
    for isa in ("baseline", "avx2"):
        assert run_python(code, PLO_CPU_ISA=isa) == [str(len(expected))]
