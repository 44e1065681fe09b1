"""Tensors of over 2^31 elements, in all and in one sample. `./run large` runs these.

A huge input repeats a small period along one axis. Its results must then be those of three periods,
with the middle one repeated, and the reference kernel can give those.
"""

import math
import os

import pytest
import torch

import paddle_lite_ops as plo

NEEDED_BYTES = 14 << 30
# One period, and the axis along which it repeats.
PERIODS = {"in all": ((3, 8, 62, 70), 0), "in one sample": ((1, 8, 24, 530), 2)}
POOLINGS = {
    "max 3/2": {"ksize": 3, "strides": 2, "paddings": 1},
    "avg 5/3": {"pooling_type": "avg", "ksize": 5, "strides": 3, "paddings": 1},
    "max 12/12": {"ksize": 12, "strides": 12},
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    free = (
        torch.cuda.mem_get_info()[0]
        if request.param == "cuda"
        else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    )
    if free < NEEDED_BYTES:
        pytest.skip(f"it needs {NEEDED_BYTES >> 30} GiB of memory")
    yield request.param
    plo.empty_cache()
    torch.cuda.empty_cache()


def small_integers(shape, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-2, 3, shape, generator=generator).bfloat16()


def repeated(period, axis, count, device, layout):
    shape = list(period.shape)
    shape[axis] *= count
    order = torch.channels_last if layout == "last" else torch.contiguous_format
    whole = torch.empty(shape, dtype=period.dtype, device=device, memory_format=order)
    whole.unflatten(axis, (count, -1)).copy_(period.to(device).unsqueeze(axis))
    return whole


def assert_repeats(huge, three, axis, count, step=0, rtol=0.0):
    """`step` is what each period adds to the one before."""
    huge = torch.from_dlpack(huge).unflatten(axis, (count, -1)).movedim(axis, 0)
    first, middle, last = torch.from_dlpack(three).to(huge.device).chunk(3, axis)

    def assert_close(actual, expected):
        if not torch.equal(actual, expected.expand_as(actual)):
            assert ((actual - expected).abs() <= rtol * expected.abs() + rtol / 64).all()

    assert_close(huge[0], first)
    assert_close(huge[-1], last + step * (count - 3))
    for begin in range(1, count - 1, 256):
        part = huge[begin : min(begin + 256, count - 1)]
        later = torch.arange(begin - 1, begin - 1 + len(part), device=huge.device)
        assert_close(part, middle + step * later.view(-1, 1, 1, 1, 1) if step else middle)


def run_repeated(build, period, axis, count, device, layout, constants=()):
    """The outputs of build(x, *constants), and the first one's gradient for each of those."""
    program, feed = plo.Program(), {}
    with plo.program_guard(program):

        def fed(value):
            variable = plo.data(f"input{len(feed)}", value.shape, value.dtype)
            feed[variable] = value
            return variable

        inputs = [fed(repeated(period, axis, count, device, layout))]
        inputs += [fed(constant.to(device)) for constant in constants]
        outputs = build(*inputs)
        outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
        shape = list(outputs[0].shape)
        shape[axis] //= count
        upstream = fed(
            repeated(small_integers(shape, 1).to(period.dtype), axis, count, device, layout)
        )
        fetches = outputs + plo.gradients(outputs[0], inputs, upstream)
    place = plo.CUDAPlace(0) if device == "cuda" else plo.CPUPlace()
    return plo.Executor(place).run(program, feed, fetches, return_numpy=False)


def small_and_huge(build, shape, axis, device, layout, constants=()):
    period, count = small_integers(shape, 0), 2**31 // math.prod(shape) + 9
    with plo.use_kernel("reference"):
        three = run_repeated(build, period, axis, 3, "cpu", layout, constants)
    return three, run_repeated(build, period, axis, count, device, layout, constants), count


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("where", PERIODS)
def test_pooling(device, where, pooling, layout):
    shape, axis = PERIODS[where]
    small, huge, count = small_and_huge(
        lambda x: plo.ops.pool2d(x, **POOLINGS[pooling]), shape, axis, device, layout
    )
    for actual, expected in zip(huge, small, strict=True):
        assert_repeats(actual, expected, axis, count, rtol=2**-7 * ("avg" in pooling))


def test_indices_in_a_plane_of_over_2_to_the_31(device):
    shape, attrs = (1, 1, 24, 4100), {"ksize": 4, "strides": 4, "mask_dtype": "int64"}
    small, huge, count = small_and_huge(
        lambda x: plo.ops.max_pool2d_with_index(x, **attrs), shape, 2, device, "first"
    )
    for actual, expected, step in zip(huge, small, (0, math.prod(shape), 0), strict=True):
        assert_repeats(actual, expected, 2, count, step)


@pytest.mark.parametrize("pooling_type", ["max", "avg"])
def test_one_window_of_over_2_to_the_31(device, pooling_type):
    x = torch.ones((1, 1, 2**31 + 2**24), dtype=torch.bfloat16, device=device)
    x[..., 2**31 :] = 130  # With the ones, these average 2.
    out = plo.ops.pool1d(x, pooling_type=pooling_type, global_pooling=True)
    assert out.item() == (130 if pooling_type == "max" else 2)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("groups", [1, 8], ids=["dense", "depthwise"])
@pytest.mark.parametrize("where", PERIODS)
def test_convolution(device, where, groups, layout):
    (shape, axis), filter = PERIODS[where], small_integers((8, 8 // groups, 3, 3), 2)

    def build(x, weights):
        return plo.ops.conv2d(x, weights, strides=2, paddings=1, groups=groups)

    small, huge, count = small_and_huge(build, shape, axis, device, layout, [filter])
    for actual, expected in zip(huge[:2], small[:2], strict=True):
        assert_repeats(actual, expected, axis, count)
    # The filter's gradient grows by the same with each period.
    period = small_integers(shape, 0).double()
    three, four = (
        torch.from_dlpack(run_repeated(build, period, axis, n, "cpu", layout, [filter.double()])[2])
        for n in (3, 4)
    )
    expected = three + (four - three) * (count - 3)
    actual = torch.from_dlpack(huge[2]).cpu().double()
    torch.testing.assert_close(
        actual, expected, rtol=2**-7, atol=2**-9 * expected.abs().max().item()
    )
