"""Shapes that reach each path of the vector pooling kernels, at sizes that wake the threads."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits, kernels_on, kernels_run, runner
from paddle_lite_ops import _core
from pooling_checks import GLOBAL, window
from samples import FLOATS, Sample, values

CPU = plo.CPUPlace()
REFERENCE = "reference", "reference"
# That the disjoint path takes.
MOST_CHANNELS = {"baseline": 1, "avx2": 4, "avx512": 8}


# The layout, shape and attributes, and the paths that the case is for, forward and backward.
PATHS = {
    "short runs": ("first", (5, 501, 7, 7), GLOBAL, "global global"),
    "runs of whole vectors": ("first", (3, 700, 8, 8), GLOBAL, "global global"),
    "long runs": ("first", (3, 5, 75, 131), GLOBAL, "global global"),
    "one long run": ("first", (1, 1, 400, 333), GLOBAL, "global global"),
    "runs of 3 channels": ("last", (2, 3, 171, 203), GLOBAL, "global global"),
    "runs of 32 channels": ("last", (1, 32, 61, 67), GLOBAL, "global global"),
    "short runs of 31 channels": ("last", (70, 31, 5, 7), GLOBAL, "global global"),
    "strips": ("first", (2, 9, 90, 101), window(3, 2, 1), "nchw nchw"),
    "one plane in strips": ("first", (1, 1, 500, 700), window(3, 1, 1), "nchw nchw"),
    "strips of 2x2": ("first", (2, 9, 91, 101), window(2, 2, ceil_mode=True), "nchw nchw"),
    "strips between two rows of padding": ("first", (3, 70, 21, 30), window(3, 1, 2), "nchw nchw"),
    "strips of unequal strides": ("first", (2, 30, 41, 50), window(3, [2, 1], 1), "nchw nchw"),
    "dilated strips": (
        "first",
        (1, 5, 150, 131),
        window(3, [1, 2], [7, 2], dilations=[5, 2]),
        "nchw nchw",
    ),
    "blocks": ("first", (2, 9, 91, 101), window(2, 2), "disjoint disjoint"),
    "blocks of thirds": ("first", (1, 3, 200, 335), window(3, 3), "disjoint disjoint"),
    "one row of blocks": ("first", (1, 1, 200003), window(4, 4), "disjoint disjoint"),
    "blocks with gaps": (
        "first",
        (1, 3, 17, 41, 75),
        window([2, 1, 2], [3, 2, 2]),
        "disjoint disjoint",
    ),
    "blocks of 3 channels": ("last", (2, 3, 151, 203), window(2, 2), "disjoint disjoint"),
    "blocks of 2 channels": (
        "last",
        (1, 2, 9, 50, 131),
        window([2, 3, 4], [2, 3, 4]),
        "disjoint disjoint",
    ),
    "one row of blocks of 7 channels": ("last", (1, 7, 30002), window(3, 3), "disjoint disjoint"),
    "rows of four phases": ("first", (3, 2, 9001), window(6, 4, 1, ceil_mode=True), "general nchw"),
    "rows with gaps": ("first", (2, 3, 140, 75), window([2, 1], [3, 2], [1, 0]), "general nchw"),
    "dilated rows": (
        "first",
        (1, 1, 5, 4500),
        window(3, [1, 2], [1, 7], dilations=[1, 5]),
        "general nchw",
    ),
    "rows in slabs": (
        "first",
        (1, 3, 7, 23, 45),
        window(3, [1, 2, 2], 1, ceil_mode=True),
        "general nchw",
    ),
    "turned planes": ("first", (3, 157, 17, 17), window(5, 3), "transposed transposed"),
    "turned in bands": (
        "first",
        (1, 21, 120, 131),
        window(3, [1, 3], 2, dilations=2),
        "transposed transposed",
    ),
    "turned adaptive": (
        "first",
        (2, 75, 37, 50),
        {"adaptive": True, "ksize": [4, 7]},
        "transposed transposed",
    ),
    "turned, enlarging": (
        "first",
        (2, 40, 20, 31),
        {"adaptive": True, "ksize": [47, 40]},
        "transposed transposed",
    ),
    "turned slabs": (
        "first",
        (1, 33, 20, 19, 21),
        window([2, 3, 3], 3, [0, 1, 1]),
        "transposed transposed",
    ),
    "turned sequences": ("first", (2, 19, 5003), window(4, 3), "transposed transposed"),
    "turned with wide offsets": (
        "first",
        (2, 20, 60, 70),
        window(17, 15, 2),
        "transposed transposed",
    ),
    "sliding planes": (
        "first",
        (1, 3, 150, 333),
        window([31, 18], 1, [15, 3, 9, 0]),
        "van_herk general",
    ),
    "sliding in columns": ("first", (1, 1, 70, 3000), window([40, 5], 1, 2), "van_herk general"),
    "sliding sequences": ("first", (3, 2, 30000), window(70, 1, 35), "van_herk general"),
    "sliding pixels": ("last", (1, 3, 170, 211), window(11, 1, 5), "van_herk general"),
    "sliding in channels": ("last", (1, 300, 25, 40), window(13, 1, 6), "van_herk general"),
    "pixels": ("last", (2, 115, 31, 33), window(3, 2, 1, ceil_mode=True), "nhwc nhwc"),
    "one pixel row": ("last", (1, 21, 1, 9000), window([1, 4], [1, 3], [0, 2]), "nhwc nhwc"),
    "pixels in depth": (
        "last",
        (1, 70, 9, 15, 17),
        window(3, 1, 1, dilations=[1, 2, 1]),
        "nhwc nhwc",
    ),
    "pixels in chunks": (
        "last",
        (2, 130, 29, 31),
        {"adaptive": True, "ksize": [3, 2]},
        "nhwc nhwc",
    ),
    "pixels of a page each": ("last", (2, 2100, 9, 11), window(5, 3, 1), "nhwc nhwc"),
    "pixels that are read alike": ("last", (2, 5, 70, 611), window(9, [7, 12], 3), "nhwc nhwc"),
    "one long window": ("last", (1, 200, 30, 31), GLOBAL, "nhwc nhwc"),
    "flat planes": ("first", (3, 401, 7, 7), window(3, 1, 1), "flat flat"),
    "flat pixels": ("last", (90, 3, 13, 11), window(5, 1, 2), "flat flat"),
    "flat sequences": ("first", (7, 90, 131), window(3, 1, 4, dilations=4), "flat flat"),
    "flat, off centre": ("first", (2, 99, 9, 30), window([4, 5], 1, [3, 0, 2, 2]), "flat flat"),
    "flat, narrower than a window": ("first", (9, 900, 5, 2), window(5, 1, 2), "flat flat"),
    "lines of small planes": ("first", (3, 157, 13, 11), window(2, 1, 1), "lines lines"),
    "lines of 3 channels": (
        "last",
        (2, 3, 151, 203),
        window(3, 2, 1, ceil_mode=True),
        "lines nhwc",
    ),
    "lines at stride 3": ("first", (2, 9, 91, 101), window(5, 3, 2), "lines general"),
    "lines of sequences": ("first", (5, 301, 70), window(9, 1, 4), "lines lines"),
    "lines in pieces": ("last", (1, 3, 9, 5003), window([3, 29], 1, [1, 14]), "lines lines"),
    "lines with gaps": ("first", (1, 7, 170, 90), window([2, 7], [3, 1], [0, 1]), "lines lines"),
    "lines of wide pixels": ("last", (1, 130, 25, 60), window(5, 2, 2), "lines nhwc"),
    "lines in depth": ("first", (1, 3, 12, 40, 50), window(4, [2, 1, 1], 1), "lines lines"),
    "dilated lines": (
        "last",
        (2, 2, 99, 131),
        window(3, [1, 2], 3, dilations=[2, 5]),
        "lines nhwc",
    ),
    "slabs in a ring": ("first", (1, 3, 12, 40, 50), window(4, 1, 1), "general general"),
}


def forcings(path, type, is_max):
    """The kernels to force on the op and its gradient: the case's own, and the other instruction sets'."""
    layout, shape, _, names = PATHS[path]
    forward, backward = names.split()
    if forward == "disjoint" and layout == "last" and shape[1] > MOST_CHANNELS[_core.cpu_isa()]:
        forward = backward = "nhwc"
    others = [name for name in kernels_on(type, CPU) if name.startswith("vector")]
    own = forward, "general" if backward in ("global", "lines") and is_max else backward
    return [own, *((name, name) for name in others)]


def under(type, kernels, run):
    """Also checks that they are what ran."""
    forced, results = dict(zip((type, f"{type}_grad"), kernels, strict=True)), []
    with plo.use_kernel(kernels[0], op=type), plo.use_kernel(kernels[1], op=f"{type}_grad"):
        ran = kernels_run(lambda: results.extend(run()))
    assert {(op, kernel) for op, kernel in ran if op in forced} <= set(forced.items()) and ran
    return results


def test_every_path_has_a_case():
    for number, op in enumerate(("pool2d", "pool2d_grad")):
        named = {str(name) for name in kernels_on(op, CPU) if not name.startswith("vector")}
        assert {case[-1].split()[number] for case in PATHS.values()} == named - {
            "reference",
            "onednn",
        }


@pytest.mark.parametrize(
    ("layout", "shape", "attrs", "chosen"),
    [
        ("first", (2, 64, 7, 7), GLOBAL, "global global"),
        ("strided", (2, 3, 64, 64), GLOBAL, "global global"),
        ("first", (2, 64, 21, 21), window(3, 2, 1), "nchw transposed"),
        ("first", (2, 8, 64, 64), window(2, 2), "disjoint disjoint"),
        ("first", (2, 8, 64, 64), window(3, 2, 1), "nchw nchw"),
        ("strided", (2, 64, 32, 32), window(3, 2, 1), "nhwc nhwc"),
        ("first", (2, 64, 17, 17), window(5, 3), "transposed transposed"),
        ("first", (2, 64, 7, 7), window(3, 1, 1), "flat flat"),
        ("first", (1, 3, 64, 64), window(13, 1, 6), "lines lines"),
        ("strided", (1, 3, 64, 64), window(3, 2, 1), "lines nhwc"),
        ("strided", (2, 24, 32, 32), window(2, 1, 1), "lines lines"),
        ("first", (2, 64, 8, 10), window(3, 2, 1), "transposed transposed"),
        ("first", (1, 1, 30, 30), window(5, 3), "general general"),
    ],
)
def test_the_usual_choice_for_an_average(layout, shape, attrs, chosen):
    x, attrs = (
        Sample(shape, attrs, layout).place_in(np.ones(shape, "f")),
        attrs | {"pooling_type": "avg"},
    )
    ran = kernels_run(runner("pool2d", CPU, x, attrs, runner("pool2d", CPU, x, attrs)()[0]))
    assert [kernel for op, kernel in ran if op.startswith("pool2d")] == chosen.split()


@pytest.mark.parametrize("layout", ["first", "strided"])
def test_the_gradient_of_a_global_average_of_doubles_is_a_fill(layout):
    shape, attrs = (3, 7, 5, 9), GLOBAL | {"pooling_type": "avg"}
    x = Sample(shape, attrs, layout).place_in(np.ones(shape))
    upstream = np.random.default_rng(0).standard_normal((3, 7, 1, 1))
    run = runner("pool2d", CPU, x, attrs, upstream)
    assert ("pool2d_grad", "global") in kernels_run(run)
    np.testing.assert_array_equal(run()[-1], np.broadcast_to(upstream / 45, shape))


@pytest.mark.parametrize("kind", ["max", "mask", "avg"])
@pytest.mark.parametrize(
    ("path", "dtype"),
    [(path, dtype) for path in PATHS for dtype in (FLOATS[0], FLOATS[2])]
    + [(path, np.dtype("float64")) for path in PATHS if PATHS[path][-1] == "lines lines"],
    ids=str,
)
def test_a_path_matches_the_reference_with_the_same_bits_at_any_thread_count(
    threads, path, kind, dtype
):
    layout, shape, attrs, _ = PATHS[path]
    random, rank = np.random.default_rng([*path.encode(), dtype.itemsize]), len(shape) - 2
    type = f"max_pool{rank}d_with_index" if kind == "mask" else f"pool{rank}d"
    attrs = attrs | (
        {"mask_dtype": f"int{min(16 * dtype.itemsize, 64)}"}
        if kind == "mask"
        else {"pooling_type": kind}
    )
    place_in = Sample(shape, attrs, "strided" if layout == "last" else layout).place_in
    x = place_in(values(random, shape, dtype, special=False))
    upstream = random.standard_normal(runner(type, CPU, x, attrs)()[0].shape).astype(dtype)
    run = runner(type, CPU, x, attrs, upstream)

    exact, sizes = (
        under(
            type,
            REFERENCE,
            runner(type, CPU, change(x, kind == "avg"), attrs, change(upstream, True)),
        )
        for change in (
            lambda array, _: array.astype(np.float64),
            lambda array, summed: (
                np.abs(array.astype(np.float64)) if summed else array.astype(np.float64)
            ),
        )
    )
    for kernel in forcings(path, type, kind != "avg"):
        threads(1)
        *outputs, gradient = first = under(type, kernel, run)
        assert_rounds_to(gradient, exact[-1], sizes[-1], kernel)
        for actual, expected in zip(outputs, exact, strict=False):
            if kind == "avg":
                assert_rounds_to(actual, expected, sizes[0], kernel)
            else:
                assert_same_bits(actual, expected.astype(actual.dtype), kernel)
        for actual, expected in zip(
            under(type, kernel, runner(type, CPU, x, attrs)), outputs, strict=True
        ):
            assert_same_bits(actual, expected, f"{kernel} with no gradient")
        for count in (2, 7):
            threads(count)
            for actual, expected in zip(under(type, kernel, run), first, strict=True):
                assert_same_bits(actual, expected, f"{kernel} on {count} threads")


@pytest.mark.parametrize("policy", ["propagate", "ignore"])
@pytest.mark.parametrize("path", PATHS)
def test_rare_values_are_found_on_every_path(path, policy):
    layout, shape, attrs, _ = PATHS[path]
    shape, attrs = (
        (*shape[:2], *(min(size, 99) for size in shape[2:])),
        attrs | {"nan_policy": policy},
    )
    random, rank = np.random.default_rng(0), len(shape) - 2
    zeros = np.copysign(0, random.standard_normal(shape[2:]))
    corner = -1, -1, *[slice(-3, None)] * rank
    for odd, where in ((np.nan, corner), (-np.inf, (0, -1)), (zeros, (-1, 0))):
        x = random.standard_normal(shape, np.float32)
        x[where] = odd
        x = Sample(shape, attrs, "strided" if layout == "last" else layout).place_in(x)
        for type in (f"pool{rank}d", f"max_pool{rank}d_with_index"):
            run = runner(type, CPU, x, attrs)
            expected = under(type, REFERENCE, run)
            for kernel in forcings(path, type, True):
                for actual, wanted in zip(under(type, kernel, run), expected, strict=True):
                    assert_same_bits(actual, wanted, kernel)


@pytest.mark.parametrize("dtype", [FLOATS[0], FLOATS[2]], ids=str)
@pytest.mark.parametrize("path", PATHS)
def test_scattered_rare_values_change_only_their_own_windows(threads, path, dtype):
    layout, shape, attrs, _ = PATHS[path]
    shape = (*shape[:2], *(min(size, 150) for size in shape[2:]))
    random, rank = np.random.default_rng(1), len(shape) - 2
    place_in = Sample(shape, attrs, "strided" if layout == "last" else layout).place_in
    for count, odd in ((1, [np.nan]), (3, [np.nan, np.nan, -np.inf, np.inf, -0.0])):
        x = values(random, shape, dtype, special=False)
        x.flat[random.integers(x.size, size=len(odd))] = odd
        x.flat[-1] = np.nan
        x = place_in(x)
        threads(count)
        for type in (f"pool{rank}d", f"max_pool{rank}d_with_index"):
            # Ones add up exactly, so the gradient shows the winners that were kept for it.
            run = runner(type, CPU, x, attrs, np.ones_like(runner(type, CPU, x, attrs)()[0]))
            expected = under(type, REFERENCE, run)
            for kernel in forcings(path, type, True):
                for actual, wanted in zip(under(type, kernel, run), expected, strict=True):
                    assert_same_bits(actual, wanted, kernel)
                (actual, *_) = under(type, kernel, runner(type, CPU, x, attrs))
                assert_same_bits(actual, expected[0], f"{kernel} with no gradient")
