"""paddle_lite_ops.torch.functional against torch.nn.functional."""

import inspect
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

pytest.importorskip("torch")

import torch
from torch.nn import functional as theirs

from harness import kernels_run
from paddle_lite_ops.torch import functional as ours

RANKS = (1, 2, 3)
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
# The largest error of one rounding, relative to the value.
ROUNDING = {dtype: torch.finfo(dtype).eps / 2 for dtype in FLOATS}


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def sliced(x, axis):
    return x.repeat_interleave(2, axis).movedim(axis, 0)[::2].movedim(0, axis)


FORMS = {
    "row-major": lambda x: x,
    "channels-last": channels_last,
    "sliced": lambda x: sliced(x, -1),
    "sliced channels-last": lambda x: channels_last(torch.cat([x, x], 1))[:, x.shape[1] :],
    "expanded batch": lambda x: x[:1].expand(x.shape),
    "expanded channels": lambda x: x[:, :1].expand(x.shape),
    "permuted": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "unaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "unbatched": lambda x: x[0],
    "unbatched sliced": lambda x: sliced(x[0], -1),
}


def per_axis(rank, low, high):
    entries = st.lists(st.integers(low, high), min_size=rank, max_size=rank)
    return st.integers(low, high) | entries | entries.map(tuple)


def spread(value, rank):
    return list(np.broadcast_to(value, rank))


@st.composite
def images(draw, rank, device, dtypes=FLOATS, least=1, channels=(1, 2, 3, 8, 17)):
    """Few values, exact in every dtype, so that windows have ties."""
    sizes = draw(st.lists(st.integers(least, (40, 14, 8)[rank - 1]), min_size=rank, max_size=rank))
    shape = (draw(st.integers(1, 3)), draw(st.sampled_from(channels)), *sizes)
    random = torch.Generator().manual_seed(draw(st.integers(0, 2**16)))
    x = torch.randint(-12, 13, shape, generator=random) / 4
    return FORMS[draw(st.sampled_from(list(FORMS)))](x.to(device, draw(st.sampled_from(dtypes))))


@st.composite
def windows(draw, x, rank, dilated):
    """Those that PyTorch takes, with a real tap in each."""
    size = draw(per_axis(rank, 1, 4))
    attrs = {"kernel_size": size, "ceil_mode": draw(st.booleans())}
    attrs["stride"] = draw(st.none() | per_axis(rank, 1, 3))
    attrs["padding"] = [draw(st.integers(0, k // 2)) for k in spread(size, rank)]
    gaps = spread(draw(per_axis(rank, 1, 2)) if dilated else 1, rank)
    for length, k, gap in zip(x.shape[-rank:], spread(size, rank), gaps, strict=True):
        assume(length >= (k - 1) * gap + 1)
    return attrs | ({"dilation": gaps} if dilated else {})


def exact(value):
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.detach().cpu().double().contiguous() if is_float else value


def with_gradients(function, inputs, attrs, dtype):
    """The results, and the gradients under an upstream one that is exact in every dtype."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = function(*inputs, **attrs)
    results = list(results) if isinstance(results, tuple) else [results]
    upstream = torch.randint(-8, 9, results[0].shape, generator=torch.Generator().manual_seed(1))
    upstream = sliced(upstream.to(results[0].device, dtype) / 8, -1)
    floating = [x for x in inputs if x.requires_grad]
    return results, torch.autograd.grad(results[0], floating, upstream)


def assert_close(actual, expected, dtype, roundings=1):
    """Within that many roundings to the dtype, and float32 sums, at the scale of the largest."""
    assert actual.dtype == dtype
    scale = max(float(expected.detach().nan_to_num(0, 0, 0).abs().max()), 1)
    bound = scale * (
        roundings * ROUNDING[dtype] + 16 * ROUNDING[torch.promote_types(dtype, torch.float32)]
    )
    torch.testing.assert_close(exact(actual), expected.detach(), rtol=0, atol=bound, equal_nan=True)


def assert_laid_out(result, x, rank, native):
    """As PyTorch's result is, but channels-last for such an input where PyTorch forgets that."""
    if rank > 1 and x.ndim == rank + 2:
        wanted = torch._prims_common.suggest_memory_format(x)
        assert result.stride() == torch.empty(result.shape, memory_format=wanted).stride()
        if wanted != torch.contiguous_format and native.is_contiguous():
            return
    axes = [axis for axis, size in enumerate(result.shape) if size > 1]
    assert [result.stride(axis) for axis in axes] == [native.stride(axis) for axis in axes]


def compare(name, rank, inputs, attrs, roundings=1, strides=True):
    """Values and gradients against PyTorch's in float64, and strides against its own on the device."""
    dtype, function, reference = inputs[0].dtype, getattr(ours, name), getattr(theirs, name)
    results, grads = with_gradients(function, inputs, attrs, dtype)
    on_cpu = [exact(x).cpu() for x in inputs]
    expected, expected_grads = with_gradients(reference, on_cpu, attrs, torch.float64)
    assert_close(results[0], expected[0], dtype, roundings)
    for indices, wanted in zip(results[1:], expected[1:], strict=True):
        torch.testing.assert_close(indices.cpu(), wanted)
    for grad, wanted in zip(grads, expected_grads, strict=True):
        assert_close(grad, wanted, dtype, roundings)
    plain = function(*inputs, **attrs)
    plain = plain if isinstance(plain, tuple) else [plain]
    for result, recorded in zip(plain, results, strict=True):
        torch.testing.assert_close(result, recorded.detach(), equal_nan=True)
    if strides:
        # PyTorch lacks some 16-bit kernels on the CPU.
        native = reference(*(widened(x) for x in inputs), **attrs)
        for result in plain:
            assert_laid_out(
                result, inputs[0], rank, native[0] if isinstance(native, tuple) else native
            )


def widened(x):
    if not x.is_floating_point():
        return x
    return torch.zeros(x.untyped_storage().nbytes(), device=x.device).as_strided(
        x.shape, x.stride()
    )


@pytest.mark.parametrize("rank", RANKS)
@settings(max_examples=80)
@given(data=st.data())
def test_max_pool(torch_device, rank, data):
    x = data.draw(images(rank, torch_device))
    attrs = data.draw(windows(x, rank, dilated=True)) | {"return_indices": data.draw(st.booleans())}
    compare(f"max_pool{rank}d", rank, [x], attrs, roundings=1)


@pytest.mark.parametrize("rank", RANKS)
@settings(max_examples=80)
@given(data=st.data())
def test_avg_pool(torch_device, rank, data):
    x = data.draw(images(rank, torch_device))
    attrs = data.draw(windows(x, rank, dilated=False))
    attrs["count_include_pad"] = data.draw(st.booleans())
    if rank > 1:
        attrs["divisor_override"] = data.draw(st.sampled_from([None, None, 1, 5, -3]))
    compare(f"avg_pool{rank}d", rank, [x], attrs)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("rank", RANKS)
@settings(max_examples=40)
@given(data=st.data())
def test_adaptive_pool(torch_device, rank, kind, data):
    x = data.draw(images(rank, torch_device))
    entry = st.integers(1, 9) | (st.none() if rank > 1 else st.nothing())
    attrs = {"output_size": data.draw(st.integers(1, 9) | st.tuples(*[entry] * rank))}
    if kind == "max":
        attrs["return_indices"] = data.draw(st.booleans())
    compare(f"adaptive_{kind}_pool{rank}d", rank, [x], attrs)


@pytest.mark.parametrize(
    "shape", [(5, 6, 7), (2, 3, 4, 5, 6), (2, 1, 3, 2, 4, 5), (0, 2, 2, 2, 2, 2)]
)
@pytest.mark.parametrize("rank", [2, 3])
def test_the_average_to_size_one_takes_any_leading_axes(torch_device, rank, shape):
    x, name = torch.randn(shape, device=torch_device), f"adaptive_avg_pool{rank}d"
    for form in (x, channels_last(x), x.new_ones(shape[-rank:])):
        actual, expected = (
            with_gradients(getattr(library, name), [form], {"output_size": 1}, x.dtype)
            for library in (ours, theirs)
        )
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("rank", RANKS)
@settings(max_examples=30)
@given(data=st.data())
def test_lp_pool(torch_device, rank, data):
    """An odd power of a negative sum has no root, in PyTorch's formula, and gives NaN."""
    x = data.draw(images(rank, torch_device, [torch.float64]))
    attrs = data.draw(windows(x, rank, dilated=False))
    del attrs["padding"]
    if rank == 1:
        attrs["kernel_size"] = int(spread(attrs["kernel_size"], 1)[0])
    attrs["norm_type"] = data.draw(st.sampled_from([1, 2, 3, 4.0]))
    compare(f"lp_pool{rank}d", rank, [x], attrs, roundings=64, strides=False)


def test_lp_pool_of_an_infinite_power_is_an_extreme():
    x = torch.tensor([[[1.0, -3.0, 0.5, 2.0]]])
    assert ours.lp_pool1d(x, math.inf, 2).tolist() == [[[3, 2]]]
    assert ours.lp_pool1d(x, -math.inf, 2).tolist() == [[[1, 0.5]]]


@pytest.mark.parametrize("rank", RANKS)
@settings(max_examples=40)
@given(data=st.data())
def test_max_unpool(torch_device, rank, data):
    """Overlapping windows repeat indices, and each repeat gets the gradient."""
    x = data.draw(images(rank, torch_device))
    attrs = data.draw(windows(x, rank, dilated=False)) | {"ceil_mode": False}
    pooled, indices = getattr(ours, f"max_pool{rank}d")(x, **attrs, return_indices=True)
    del attrs["ceil_mode"]
    attrs["output_size"] = list(x.shape[-rank:]) if x.ndim == rank + 1 else x.shape
    if data.draw(st.booleans()):
        pooled, indices = sliced(pooled, -1), indices.contiguous()
    compare(f"max_unpool{rank}d", rank, [pooled, indices], attrs)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rank", RANKS)
@settings(max_examples=25)
@given(data=st.data())
def test_conv(torch_device, rank, transposed, data):
    x = data.draw(images(rank, torch_device, least=5, channels=(1, 2, 4, 8)))
    channels = x.shape[-rank - 1]
    groups = data.draw(st.sampled_from([1, channels, max(channels // 2, 1)]))
    outputs, taps = data.draw(st.integers(1, 2)), spread(data.draw(per_axis(rank, 1, 3)), rank)
    shape = (channels, outputs) if transposed else (groups * outputs, channels // groups)
    weight = (torch.randint(-4, 5, (*shape, *taps)) / 4).to(x)
    weight = data.draw(st.sampled_from([weight, weight, sliced(weight, 0)]))
    bias = [torch.arange(groups * outputs).to(x)] * data.draw(st.booleans())
    attrs = {"groups": groups, "stride": data.draw(per_axis(rank, 1, 2))}
    attrs |= {
        "padding": data.draw(per_axis(rank, 0, 2)),
        "dilation": data.draw(per_axis(rank, 1, 2)),
    }
    if transposed:
        attrs["output_padding"] = [
            data.draw(st.integers(0, s - 1)) for s in spread(attrs["stride"], rank)
        ]
    elif data.draw(st.booleans()):
        attrs |= {"padding": data.draw(st.sampled_from(["same", "valid"])), "stride": 1}
    name = f"conv{'_transpose' * transposed}{rank}d"
    compare(name, rank, [x, weight, *bias], attrs, roundings=2, strides=False)


@pytest.mark.parametrize("name", ["conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d"])
@pytest.mark.parametrize("channels", [1, 4])
def test_conv_is_channels_last_if_the_input_or_the_weight_is(torch_device, name, channels):
    rank = int(name[-2])
    last = (torch.channels_last, torch.channels_last_3d)[rank - 2]
    shape = (channels, 4) if "transpose" in name else (4, channels)
    x = torch.randn(2, channels, *[5] * rank, device=torch_device)
    weight = torch.randn(*shape, *[3] * rank, device=torch_device)
    function = getattr(ours, name)
    assert function(x, weight).is_contiguous()
    for pair in ((x.to(memory_format=last), weight), (x, weight.to(memory_format=last))):
        assert function(*pair).is_contiguous(memory_format=last)
        torch.testing.assert_close(function(*pair), function(x, weight))


def test_nan_and_infinities_win_as_in_pytorch(torch_device):
    x = torch.randn(2, 9, 12, 13)
    for value in (math.nan, math.inf, -math.inf):
        x[torch.rand(x.shape) < (0.7 if value < 0 else 0.1)] = value
    for form in (x, channels_last(x)):
        attrs = {"kernel_size": 3, "stride": 2, "return_indices": True}
        compare("max_pool2d", 2, [form.to(torch_device)], attrs)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64])
def test_integers_are_max_pooled(torch_device, dtype):
    x = torch.randint(0, 100, (2, 3, 7, 8), dtype=dtype)
    out, indices = ours.max_pool2d(x.to(torch_device), 3, 2, 1, return_indices=True)
    torch.testing.assert_close(
        (out.cpu(), indices.cpu()), theirs.max_pool2d_with_indices(x, 3, 2, 1)
    )


def test_an_empty_batch(torch_device):
    x = torch.zeros(0, 2, 6, 6, device=torch_device, requires_grad=True)
    weight = torch.ones(3, 2, 3, 3, device=torch_device, requires_grad=True)
    pooled = ours.max_unpool2d(*ours.max_pool2d_with_indices(ours.avg_pool2d(x, 1), 2), 2)
    out = ours.conv2d(pooled, weight)
    (grad,) = torch.autograd.grad(pooled.square().sum(), x, create_graph=True)
    (out.sum() + grad.sum()).backward()
    assert (out.shape, x.grad.shape, weight.grad.abs().sum()) == ((0, 3, 4, 4), x.shape, 0)


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name != "fused_norm"])
def test_the_signature_is_pytorchs(name):
    """PyTorch's compiled functions have none, so its table of overrides stands in."""
    home = pytest.importorskip("torchvision").ops if name.startswith("roi") else theirs
    function = getattr(home, f"_{name}", getattr(home, name))
    model = (
        function
        if inspect.isfunction(function)
        else torch.overrides.get_testing_overrides()[function]
    )
    listed = [
        [(p.name, p.default) for p in inspect.signature(each).parameters.values()]
        for each in (getattr(ours, name), model)
    ]
    assert listed[0] == [("input" if p == "x" else p, default) for p, default in listed[1]]


POOLS = {
    "max": lambda rank, x: getattr(ours, f"max_pool{rank}d")(x, 3, 2, 1, ceil_mode=True),
    "dilated": lambda rank, x: getattr(ours, f"max_pool{rank}d_with_indices")(x, 2, 1, 1, 2)[0],
    "avg": lambda rank, x: getattr(ours, f"avg_pool{rank}d")(x, 3, 2, 1, True, False),
    "adaptive_max": lambda rank, x: getattr(ours, f"adaptive_max_pool{rank}d")(x, (3, 5, 1)[:rank]),
    "adaptive_avg": lambda rank, x: getattr(ours, f"adaptive_avg_pool{rank}d")(x, (3, 5, 1)[:rank]),
    "lp": lambda rank, x: getattr(ours, f"lp_pool{rank}d")(x, 2, 2, 1),
    "unpool": lambda rank, x: getattr(ours, f"max_unpool{rank}d")(
        *getattr(ours, f"max_pool{rank}d_with_indices")(x, 2), 2, output_size=x.shape
    ),
}


@pytest.mark.parametrize("form", ["row-major", "channels-last"])
@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("rank", RANKS)
def test_first_and_second_derivatives(torch_device, rank, pool, form):
    x = torch.randn(1, 2, *(5, 4, 3)[:rank], dtype=torch.float64, device=torch_device)
    x = FORMS[form](x).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: POOLS[pool](rank, x), x, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: POOLS[pool](rank, x), x, fast_mode=rank > 1)


@pytest.mark.parametrize("size", [15, 16, 17, 255, 256], ids=lambda size: f"{size**2} taps")
def test_second_derivatives_at_every_width_of_the_offsets(torch_device, size):
    x = torch.randn(1, 2, size + 2, size + 1, dtype=torch.float64, device=torch_device)
    x[..., size - 1, size - 1] = 9  # The last tap of the first window.
    results = []
    for library in (ours, theirs):
        leaf = channels_last(x).requires_grad_()
        out = library.max_pool2d(leaf, size, 1)
        (grad,) = torch.autograd.grad(out.pow(3).sum(), leaf, create_graph=True)
        results += torch.autograd.grad((grad * x).sum(), leaf)
    torch.testing.assert_close(*results)


def test_a_window_of_padding_alone_has_no_winner(torch_device):
    x = torch.ones(1, 1, 2, device=torch_device, requires_grad=True)
    out, indices = ours.max_pool1d_with_indices(x, 2, 1, 1, 3)
    upstream = torch.ones_like(out, requires_grad=True)
    (grad,) = torch.autograd.grad(out, x, upstream, create_graph=True)
    (second,) = torch.autograd.grad(grad.sum(), upstream)
    results = out.item(), indices.item(), grad.tolist(), second.item()
    assert results == (-math.inf, -1, [[[0, 0]]], 0)


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
def test_derivatives_of_convolution(torch_device, name):
    shapes = (1, 2, 4, 3), (2, 1, 2, 2), (2,)
    inputs = [torch.randn(shape, dtype=torch.float64, device=torch_device) for shape in shapes]
    inputs = [x.requires_grad_() for x in inputs]

    def function(*inputs):
        return getattr(ours, name)(*inputs, stride=2, padding=1, groups=2)

    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize(("pool", "kept"), [("max", 2 * 3 * 5 * 5), ("avg", 0)])
def test_backward_keeps_a_byte_for_each_maximum_and_nothing_else(pool, kept):
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.nbytes) or x, lambda x: x
    ):
        out = POOLS[pool](2, torch.randn(2, 3, 8, 8, requires_grad=True))
    out.relu_().sum().backward()
    assert sum(sizes) == kept


def test_our_kernels_run_and_nothing_is_copied():
    x = channels_last(torch.randn(2, 8, 6, 6)).requires_grad_()
    upstream = channels_last(torch.randn(2, 8, 3, 3))
    steps = kernels_run(lambda: ours.max_pool2d(x, 2).backward(upstream))
    assert [op for op, _ in steps] == ["pool2d", "pool2d_grad"]


def test_results_are_pytorchs_own_tensors(torch_device):
    out = ours.avg_pool2d(torch.ones(1, 1, 4, 4, device=torch_device), 2)
    assert out._base is None
    assert out.resize_(1000)[:4].tolist() == [1] * 4


def test_a_negated_view():
    x = torch.randn(1, 2, 4, 4, dtype=torch.complex64).conj().imag
    assert x.is_neg()
    torch.testing.assert_close(ours.max_pool2d(x, 2), theirs.max_pool2d(x, 2))


X = torch.zeros(1, 2, 4, 4)
INDICES = torch.zeros(X.shape, dtype=torch.int64)
WEIGHT = torch.zeros(2, 2, 2, 2)
ERRORS = {
    "max_pool2d: input must be a tensor, got list": lambda: ours.max_pool2d([1.0], 2),
    r"input must have the axes \(channels, height, width\).* \[4, 4\]": lambda: ours.max_pool2d(
        X[0, 0], 2
    ),
    "kernel_size must be at least 1, got 0": lambda: ours.max_pool2d(X, 0),
    "kernel_size must be an integer or a list of them, got 2.0": lambda: ours.max_pool2d(X, 2.0),
    r"stride must have one entry, or .* got \[1, 1, 1\]": lambda: ours.avg_pool2d(X, 2, [1, 1, 1]),
    "padding must be at most half of kernel_size": lambda: ours.max_pool2d(X, 3, 1, 2),
    "large enough for the window: on axis 2, size 4": lambda: ours.max_pool2d(X, 5),
    "divisor_override must not be 0": lambda: ours.avg_pool2d(X, 2, divisor_override=0),
    "output_size must have an entry for each axis": lambda: ours.adaptive_avg_pool2d(X, (1,)),
    "output_size must not be negative": lambda: ours.adaptive_max_pool2d(X, -1),
    "norm_type must not be 0": lambda: ours.lp_pool2d(X, 0, 2),
    "norm_type must be a number": lambda: ours.lp_pool2d(X, "2", 2),
    "indices must have the dtype int64": lambda: ours.max_unpool2d(X, X, 2),
    "indices must have the shape of input": lambda: ours.max_unpool2d(X, INDICES[0], 2),
    "Indices must be from -1 to 63, got 64": lambda: ours.max_unpool2d(X, INDICES + 64, 2),
    r"less than a stride away from \[8, 8\]": lambda: ours.max_unpool2d(
        X, INDICES, 2, None, 0, (8, 10)
    ),
    "weight must have 4 axes": lambda: ours.conv2d(X, WEIGHT[0]),
    "Filter must have the dtype float32, got float64": lambda: ours.conv2d(X, WEIGHT.double()),
    "padding must be 'same', 'valid' or integers": lambda: ours.conv2d(X, WEIGHT, padding="full"),
    "stride must be 1 with padding='same'": lambda: ours.conv2d(X, WEIGHT, None, 2, "same"),
    "output_padding must be below": lambda: ours.conv_transpose2d(X, WEIGHT, output_padding=1),
    "unexpected keyword argument 'ksize'": lambda: ours.max_pool2d(X, ksize=2),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_arguments(message):
    with pytest.raises((TypeError, ValueError), match=message):
        ERRORS[message]()


def test_another_thread_follows_pytorchs_thread_count():
    """In a process of its own, where `plo.set_num_threads` has not been called."""
    code = """
import threading, torch, paddle_lite_ops as plo
from paddle_lite_ops.torch import functional, ops
torch.set_num_threads(3)
x, counts = torch.ones(1, 1, 2, 2), []
for call in (lambda: functional.max_pool2d(x, 2), lambda: ops.relu(x)):
    thread = threading.Thread(target=lambda: (call(), counts.append(plo.get_num_threads())))
    thread.start(), thread.join()
assert counts == [3, 3], counts
"""
    environment = os.environ | {"OMP_NUM_THREADS": "5"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=120)


@pytest.mark.gpu
def test_errors_on_the_gpu():
    with pytest.raises(ValueError, match="the inputs must be on one device"):
        ours.max_unpool2d(X.cuda(), INDICES, 2)
    ours.max_unpool2d(X.cuda(), INDICES.cuda() + 64, 2).cpu()
    with pytest.raises(ValueError, match="got 64 in an earlier call on the GPU"):
        ours.max_pool2d(X.cuda(), 2)
    with pytest.raises(torch.OutOfMemoryError):
        ours.adaptive_avg_pool2d(X.cuda(), 500_000)
