"""Sizes at which grids, counters and size arithmetic give out. unittests/large has the rest."""

import time

import numpy as np
import pytest

import conv_oracle
import paddle_lite_ops as plo
import pooling_oracle
from harness import assert_rounds_to, differentiate, run_python, runner
from samples import Sample

LOPSIDED = {
    "a million channels": (1, 1_000_003, 2, 3),
    "a batch of 100,000": (100_000, 3, 3, 4),
    "no batch": (0, 3, 3, 4),
}
POOLINGS = [
    {"ksize": 2, "paddings": [0, 0, 1, 0]},
    {"ksize": [2, 3], "strides": 2, "paddings": 1, "pooling_type": "avg"},
    {"global_pooling": True, "pooling_type": "avg"},
]


def whole_numbers(shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def check_pooling(place, layout, shape, attrs):
    attrs = {"pooling_type": "max"} | attrs
    lay, x = Sample(shape, attrs, layout).place_in, whole_numbers(shape)
    upstream = whole_numbers(shape[:2] + pooling_oracle.output_shape(shape[2:], attrs))
    results = runner(f"pool{len(shape) - 2}d", place, lay(x), attrs, lay(upstream))()
    sizes = pooling_oracle.pool(np.abs(x), np.abs(upstream), attrs)
    for actual, exact, size in zip(
        results, pooling_oracle.pool(x, upstream, attrs), sizes, strict=True
    ):
        assert_rounds_to(actual, exact, size)


def check_convolution(place, layout, shape, filter_shape, attrs):
    lay = Sample(shape, attrs, layout).place_in
    x, filter, bias = map(whole_numbers, (shape, filter_shape, filter_shape[:1]))
    sizes = conv_oracle.output_sizes(shape[2:], filter_shape[2:], attrs, False)
    upstream = whole_numbers((shape[0], filter_shape[0], *sizes))
    type = f"conv{len(shape) - 2}d"
    results = differentiate(type, place, [lay(x), filter, bias], attrs, lay(upstream))()
    exact = conv_oracle.conv(x, filter, bias, upstream, attrs, False)
    sizes = conv_oracle.conv(*map(np.abs, (x, filter, bias, upstream)), attrs, False)
    for triple in zip(results, exact, sizes, strict=True):
        assert_rounds_to(*triple)


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize("attrs", POOLINGS, ids=["max", "avg", "global"])
@pytest.mark.parametrize("shape", LOPSIDED.values(), ids=LOPSIDED)
def test_pooling_a_lopsided_tensor(place, layout, shape, attrs):
    check_pooling(place, layout, shape, attrs)


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])
@pytest.mark.parametrize("shape", LOPSIDED.values(), ids=LOPSIDED)
def test_convolving_a_lopsided_tensor(place, layout, shape, depthwise):
    filter_shape = (shape[1], 1, 2, 2) if depthwise else (2, shape[1], 2, 2)
    check_convolution(place, layout, shape, filter_shape, {"groups": shape[1] if depthwise else 1})


@pytest.mark.parametrize("pooling_type", ["max", "avg"])
@pytest.mark.parametrize("outputs", [1, 7, 333, 4999, 6000])
def test_a_channels_last_sequence_of_5000_pools_adaptively(place, pooling_type, outputs):
    attrs = {"adaptive": True, "ksize": outputs, "pooling_type": pooling_type}
    check_pooling(place, "strided", (2, 24, 5000), attrs)


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize(("sizes", "ksize"), [((700,), (300,)), ((30, 41), (17, 19))])
def test_windows_of_over_255_taps(place, layout, sizes, ksize):
    shape, attrs = (2, 8, *sizes), {"strides": 2, "paddings": 3}
    for pooling_type in ("max", "avg"):
        check_pooling(place, layout, shape, attrs | {"ksize": ksize, "pooling_type": pooling_type})
    for groups in (1, 8):
        check_convolution(
            place, layout, shape, (8, 8 // groups, *ksize), attrs | {"groups": groups}
        )


HUGE = 2**31 - 1
SPARSE = {"strides": 10**9, "paddings": 10**9}


@pytest.mark.parametrize("layout", ["first", "strided"])
@pytest.mark.parametrize(
    ("type", "attrs", "filter_shape"),
    [
        ("pool2d", {"ksize": HUGE, "paddings": HUGE // 2}, None),
        ("pool2d", {"ksize": HUGE, "paddings": HUGE // 2, "pooling_type": "avg"}, None),
        ("pool2d", {"ksize": HUGE, "paddings": HUGE // 2, "pooling_type": "lp"}, None),
        ("pool2d", {"ksize": 3, "dilations": 10**9, "paddings": 10**9}, None),
        ("pool2d", {"ksize": 3, **SPARSE}, None),
        ("conv2d", SPARSE, (8, 8, 3, 3)),
        ("conv2d", SPARSE | {"groups": 8}, (8, 1, 3, 3)),
        ("conv2d", {"dilations": 10**9, "paddings": 10**9}, (8, 8, 3, 3)),
        ("conv2d", {"dilations": 10**9, "paddings": 10**9, "groups": 8}, (8, 1, 3, 3)),
        ("conv2d_transpose", {"strides": 10**8, "paddings": 2 * 10**8}, (8, 8, 3, 3)),
        ("conv2d_transpose", {"dilations": 10**9, "paddings": 10**9, "groups": 8}, (8, 1, 3, 3)),
    ],
)
def test_a_huge_reach_over_a_small_input_costs_only_its_real_taps(
    place, layout, type, attrs, filter_shape
):
    x = Sample((2, 8, 5, 5), attrs, layout).place_in(whole_numbers((2, 8, 5, 5)))
    inputs = [x] if filter_shape is None else [x, whole_numbers(filter_shape)]
    with plo.use_kernel("reference"):
        upstream = np.ones_like(getattr(plo.ops, type)(*inputs, **attrs))
        expected = differentiate(type, plo.CPUPlace(), inputs, attrs, upstream)()
    start = time.perf_counter()
    results = differentiate(type, place, inputs, attrs, upstream)()
    assert time.perf_counter() - start < 10
    assert np.abs(expected[1]).max() > 0
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6)


X, FILTER = np.ones((1, 2, 4, 4, 4), np.float32), np.ones((2, 2, 1, 1, 1), np.float32)
BEYOND = {
    "pooling's padding": lambda n: plo.ops.pool3d(plo.data("x", X.shape), ksize=1, paddings=n),
    "adaptive outputs": lambda n: plo.ops.pool3d(plo.data("x", X.shape), ksize=n, adaptive=True),
    "convolution's padding": lambda n: plo.ops.conv3d(*images_and_filter(), paddings=n),
    "transposed strides": lambda n: plo.ops.conv3d_transpose(*images_and_filter(), strides=n),
    "unpooling": lambda n: plo.ops.unpool3d(
        x := plo.data("x", X.shape), plo.ops.cast(x, out_dtype="int64"), output_size=[n] * 3
    ),
    "a constant": lambda n: plo.ops.fill_constant(shape=[n] * 3),
}


def images_and_filter():
    return plo.data("x", X.shape), plo.ops.fill_constant(shape=FILTER.shape)


@pytest.mark.parametrize("size", [10**5, 2**21, HUGE, 2**32 + 1, 2**62, 2**63 - 1, 2**64])
@pytest.mark.parametrize("what", BEYOND)
def test_an_impossible_size_is_refused_quickly(place, program, what, size):
    start = time.perf_counter()
    with pytest.raises((ValueError, MemoryError)):
        out = BEYOND[what](size)
        plo.Executor(place).run(program, {"x": X} if program.inputs else {}, out)
    assert time.perf_counter() - start < 10


def test_a_limit_on_address_space_gives_memory_errors():
    printed = run_python("""
        import resource
        import numpy as np, paddle_lite_ops as plo
        x, filter = np.ones((1, 8, 64, 64), "float32"), np.ones((8, 8, 3, 3), "float32")
        expected = plo.ops.conv2d(x, filter)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
        for call in (
            lambda: plo.ops.pool2d(x, ksize=1, paddings=4000),
            lambda: plo.ops.conv2d(x, filter, paddings=4000),
            lambda: plo.ops.conv2d_transpose(x, filter, strides=100),
            lambda: plo.ops.relu(np.broadcast_to(x, (10_000, 8, 64, 64))),
        ):
            try:
                call()
            except MemoryError:
                print("refused")
        # Blocks that are kept for reuse must give way, and threads that do not fit stay unstarted.
        for width in range(700, 1100, 100):
            plo.ops.pool2d(x, ksize=1, paddings=width)
        plo.set_num_threads(200)
        print(plo.ops.pool2d(x, ksize=1, paddings=800).shape[-1])
        print(np.array_equal(plo.ops.conv2d(x, filter), expected))
    """)
    assert printed == ["refused"] * 4 + ["1664", "True"]


@pytest.mark.gpu
def test_work_goes_on_after_the_gpu_runs_out_of_memory(program):
    executor, held = plo.Executor(plo.CUDAPlace(0)), []
    block = plo.ops.fill_constant(shape=[1 << 30], value=2)
    with pytest.raises(MemoryError, match="allocate"):
        for _ in range(1000):
            held += executor.run(program, {}, block, return_numpy=False)
    assert held
    held.clear()
    assert executor.run(program, {}, plo.ops.mean(block))[0] == 2
    plo.empty_cache()
