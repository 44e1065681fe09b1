"""Shapes that reach each tuned CUDA pooling kernel, and the boundaries of its tiles."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import kernels_run, runner
from pooling_checks import GLOBAL, check_max, check_pool, window
from samples import FLOATS, Sample, values

pytestmark = pytest.mark.gpu


def adaptive(*ksize):
    return {"adaptive": True, "ksize": list(ksize)}


# The layout, shape and attributes, and the kernels that float32 gets forward and backward.
PATHS = {
    "planes of 8": ("first", (3, 701, 2, 4), GLOBAL, "global global"),
    "odd planes": ("first", (5, 203, 13, 13), GLOBAL, "global global"),
    "planes for several warps": ("first", (3, 7, 50, 61), GLOBAL, "global global"),
    "planes beyond shared memory": ("first", (1, 2, 260, 259), GLOBAL, "split_window global"),
    "a last group of one plane": ("first", (1, 13, 41, 47), window(5, 3), "separable separable"),
    "tiles of columns": (
        "first",
        (1, 3, 20, 900),
        window([4, 7], [2, 3], 2),
        "separable separable",
    ),
    "tiles of lanes": ("last", (3, 37, 19, 23), window(4, 2, 1), "separable separable"),
    "dilation that shares a factor with the stride": (
        "first",
        (2, 5, 50, 61),
        window(3, [2, 4], 3, dilations=[4, 6]),
        "separable separable",
    ),
    "windows of padding": ("first", (2, 2, 9, 30), window([2, 4], 1, 5), "separable sliding"),
    "wide offsets": ("first", (2, 3, 60, 70), window(17, 15, 2), "separable separable"),
    "adaptive": ("first", (2, 9, 37, 50), adaptive(4, 7), "separable separable"),
    "adaptive, enlarging": ("first", (2, 3, 20, 31), adaptive(47, 40), "separable separable"),
    "slabs": ("first", (1, 6, 20, 19, 21), window([3, 2, 4], 2, 1), "separable separable"),
    "dilated vectors": ("last", (2, 16, 21, 23), window(2, 1, 1, dilations=3), "direct direct"),
    "vectors in pairs": ("last", (3, 48, 13, 11), window(3, 1, 1), "direct direct"),
    "an odd count of vectors": ("last", (3, 24, 13, 11), window(3, 1, 1), "direct direct"),
    "sliding": ("first", (1, 3, 150, 140), window([9, 11], 1, [8, 0, 3, 5]), "sliding sliding"),
    "long windows of vectors": ("last", (2, 40, 70, 71), GLOBAL, "split_window direct"),
    "windows in parts": ("last", (1, 21, 150, 141), GLOBAL, "split_window direct"),
    "parts that cross rows": ("last", (1, 8, 301, 290), adaptive(2, 3), "split_window direct"),
    "a long adaptive row": ("first", (1, 2, 100_003), adaptive(7), "split_window direct"),
    "a march through depth": ("last", (2, 12, 23, 19, 21), window(5, 1, 2), "marching marching"),
}


def sample_of(path, **more):
    layout, shape, attrs, _ = PATHS[path]
    return Sample(shape, attrs | more, "strided" if layout == "last" else layout)


@pytest.mark.parametrize("path", PATHS)
def test_a_path_reaches_its_kernels(path):
    sample, place = sample_of(path), plo.CUDAPlace(0)
    type, x = f"pool{len(sample.shape) - 2}d", sample.place_in(np.ones(sample.shape, "float32"))
    (out,) = runner(type, place, x, sample.attrs)()
    ran = kernels_run(runner(type, place, x, sample.attrs, out))
    assert [kernel for op, kernel in ran if op.startswith(type)] == PATHS[path][-1].split()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("path", PATHS)
def test_a_path_matches_the_oracle(path, dtype):
    random, place = np.random.default_rng([*path.encode(), dtype.num]), plo.CUDAPlace(0)
    rank = len(PATHS[path][1]) - 2
    for policy, mask_dtype in (("propagate", "int64"), ("ignore", "int32")):
        sample = sample_of(path, nan_policy=policy, mask_dtype=mask_dtype)
        x = values(random, sample.shape, dtype, special=True)
        assert check_max(f"max_pool{rank}d_with_index", place, sample, x, random)
    for exclusive in (False, True):
        sample = sample_of(path, pooling_type="avg", exclusive=exclusive)
        x = values(random, sample.shape, dtype, special=False)
        assert check_pool(f"pool{rank}d", place, sample, x, random)


def assert_equals_the_generic_kernel(kernel, suffixes, layout, shape, attrs, type, dtype):
    """On small integers, whose sums are exact in any order."""
    random, place, op = np.random.default_rng(0), plo.CUDAPlace(0), f"pool{len(shape) - 2}d"
    more = {"pooling_type": "avg", "divisor_override": 4} if type == "avg" else {}
    sample = Sample(shape, attrs | more, layout)
    x = random.integers(-9, 9, shape, "int8").astype("f")
    x.flat[::1_000_003] = np.nan
    x = sample.place_in(x.astype(dtype))
    (out,) = runner(op, place, x, sample.attrs)()
    upstream = sample.place_in(random.integers(-4, 4, out.shape, "int8").astype(dtype))
    run = runner(op, place, x, sample.attrs, upstream)
    with plo.use_kernel("generic"):
        expected = run()
    for suffix in suffixes:
        with plo.use_kernel(kernel, op=op + suffix):
            for actual, wanted in zip(run(), expected, strict=True):
                np.testing.assert_array_equal(actual.astype("f"), wanted.astype("f"))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("type", ["max", "avg"])
@pytest.mark.parametrize(
    ("layout", "shape", "attrs"),
    [
        ("first", (201, 59, 27, 31), window(4, 2, 1)),
        ("first", (1003, 7, 1001), window(3, 2)),
        ("strided", (151, 21, 50, 47), window(5, 3, 2, ceil_mode=True)),
        ("strided", (90, 44, 11, 13, 12), window(3, 1, 1)),
    ],
)
def test_a_long_march_equals_the_generic_kernel(layout, shape, attrs, type, dtype):
    assert_equals_the_generic_kernel("marching", ["", "_grad"], layout, shape, attrs, type, dtype)


# By the axis that tiles are cut from.
TILED = {
    "planes": ("first", (37, 41, 13, 11)),
    "rows": ("first", (3, 5, 301, 123)),
    "columns of one row": ("first", (2, 3, 50_001)),
    "columns of a plane": ("first", (1, 2, 7, 20_003)),
    "columns of channels": ("strided", (2, 58, 9, 403)),
    "slabs": ("first", (2, 3, 75, 18, 21)),
    "rows of a slab": ("strided", (2, 3, 9, 99, 71)),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("type", "attrs"),
    [
        ("max", window(2, 2)),
        ("max", window(3, 2, 1)),
        ("max", window(2, 5, 1, ceil_mode=True)),
        ("max", window(2, 3, dilations=3)),
        ("max", {"adaptive": True, "ksize": 5}),
        ("max", GLOBAL),
        ("avg", window(3, 3, 1)),
        ("avg", window(5, 7, ceil_mode=True)),
    ],
    ids=str,
)
@pytest.mark.parametrize("axis", TILED)
def test_scattered_tiles_equal_the_generic_kernel(axis, type, attrs, dtype):
    assert_equals_the_generic_kernel("scattering", ["_grad"], *TILED[axis], attrs, type, dtype)


@pytest.mark.parametrize("type", ["max", "avg"])
@pytest.mark.parametrize("layout", ["first", "strided"])
def test_a_long_window_of_doubles_is_cut_into_parts(layout, type):
    for attrs in (GLOBAL, window([610, 700], 3, 2)):
        shape = (2, 3, 611, 701)
        assert_equals_the_generic_kernel("doubles", [""], layout, shape, attrs, type, "float64")


@pytest.mark.parametrize("type", ["max", "avg"])
@pytest.mark.parametrize(
    ("layout", "shape", "attrs"),
    [
        ("first", (13, 131, 49, 37), window([31, 29], 1, 14)),
        ("strided", (5, 37, 9, 40, 41), window([3, 7, 5], [2, 1, 1], 2, dilations=[1, 2, 3])),
    ],
)
def test_rows_of_doubles_are_reduced_a_few_samples_at_a_time(layout, shape, attrs, type):
    assert_equals_the_generic_kernel("rows_first", [""], layout, shape, attrs, type, "float64")


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", ["first", "strided"])
def test_a_block_shares_a_long_window_in_the_generic_kernel(layout, dtype):
    random, place = np.random.default_rng(dtype.num), plo.CUDAPlace(0)
    shape, attrs = (2, 3, 9, 40, 70), window([5, 30, 31], [3, 9, 20], 2, dilations=[2, 1, 2])
    for policy in ("propagate", "ignore"):
        sample = Sample(shape, attrs | {"nan_policy": policy}, layout)
        for special in (False, True):
            x = values(random, shape, dtype, special=special)
            ran = check_max("max_pool3d_with_index", place, sample, x, random)
            assert ("max_pool3d_with_index", "generic") in ran
    for more in ({"pooling_type": "avg"}, {"pooling_type": "lp", "norm_type": 3.0}):
        x = values(random, shape, dtype, special=False)
        ran = check_pool("pool3d", place, Sample(shape, attrs | more, layout), x, random)
        assert ("pool3d", "generic") in ran
