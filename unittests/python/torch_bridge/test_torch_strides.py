"""An accelerated module's results lie in memory as PyTorch's do, so that `.view()` still works."""

import copy
import itertools
from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch._prims_common import suggest_memory_format

from harness import kernels_run
from paddle_lite_ops.torch import accelerate, patch
from paddle_lite_ops.torch._notes import taking_notes
from paddle_lite_ops.torch._ops._reordering import for_kernel


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def restrided(x):
    """Unlike a permutation, it gives the axes of size 1 channels-last strides too."""
    formats = {3: torch.contiguous_format, 4: torch.channels_last, 5: torch.channels_last_3d}
    return x.to(memory_format=formats[x.ndim])


FORMS = {
    "row-major": lambda x: x,
    "channels-last": channels_last,
    "restrided": restrided,
    "sliced channels-last": lambda x: channels_last(torch.cat([x, x], 1))[:, x.shape[1] :],
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "unbatched channels-last": lambda x: channels_last(x)[0],
}
POOLS = {
    "max": ("MaxPool", 2),
    "max with indices": ("MaxPool", 2, 2, 0, 1, True),
    "average": ("AvgPool", 2),
    "norm": ("LPPool", 2, 2),
    "adaptive max": ("AdaptiveMaxPool", 2),
    "adaptive max with indices": ("AdaptiveMaxPool", 2, True),
    "adaptive average": ("AdaptiveAvgPool", 2),
    "global max": ("AdaptiveMaxPool", 1),
    "global average": ("AdaptiveAvgPool", 1),
    "unpool": ("MaxUnpool", 2),
}


def layouts(results):
    """The strides that address something, and the format that the next layer would see."""
    return [
        (
            [stride for stride, size in zip(out.stride(), out.shape, strict=True) if size > 1],
            suggest_memory_format(out),
        )
        for out in (results if isinstance(results, tuple) else [results])
    ]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("pool", POOLS)
def test_pooling(torch_device, pool, rank):
    family, *args = POOLS[pool]
    model = getattr(nn, f"{family}{rank}d")(*args)
    accelerated = accelerate(copy.deepcopy(model), strict=True)
    for form, batch, channels, size, learns in itertools.product(
        FORMS, (1, 2), (1, 3), (2, 4), (False, True)
    ):
        x = FORMS[form](torch.rand(batch, channels, *[size] * rank, device=torch_device))
        inputs = [x.requires_grad_(learns)]
        if family == "MaxUnpool":
            places = torch.arange(size**rank, device=torch_device).view([size] * rank)
            inputs.append(places.expand(x.shape).contiguous())
        expected, actual = model(*inputs), accelerated(*inputs)
        torch.testing.assert_close(actual, expected)
        assert layouts(actual) == layouts(expected), (form, x.shape, learns)


def test_pooling_under_patch():
    x = channels_last(torch.rand(2, 3, 4, 4, 4))
    with patch(strict=True):
        assert nn.functional.avg_pool3d(x, 2).view(2, -1).shape == (2, 24)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution(torch_device, rank, dtype):
    """On a GPU only large inputs are ours."""
    size = {"cpu": (8, 8, 4), "cuda": (2**16, 2**9, 2**6)}[torch_device][rank - 1]
    channels = 4 if torch_device == "cpu" else 32
    model = getattr(nn, f"Conv{rank}d")(channels, channels, 5, padding=2, groups=channels)
    model.to(torch_device, dtype)
    x = torch.rand(2, channels, *[size] * rank, device=torch_device, dtype=dtype)
    for form, lay_out in itertools.product((FORMS["row-major"], channels_last), repeat=2):
        model.weight.data = lay_out(model.weight.data.contiguous())
        accelerated = accelerate(copy.deepcopy(model), strict=True)
        assert kernels_run(partial(accelerated, form(x)))
        assert layouts(accelerated(form(x))) == layouts(model(form(x)))


@pytest.mark.parametrize("kind", ["AvgPool3d", "AdaptiveAvgPool3d", "AdaptiveMaxPool3d"])
def test_a_gradient_has_pytorchs_strides(kind):
    x = torch.rand(2, 4, 4, 4, 4).to(memory_format=torch.channels_last_3d).requires_grad_()
    plain, ours = getattr(torch.nn, kind)(2), accelerate(getattr(torch.nn, kind)(2))
    expected, actual = (torch.autograd.grad(pool(x).sum(), x)[0] for pool in (plain, ours))
    assert actual.stride() == expected.stride()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8, torch.bool])
@pytest.mark.parametrize("shape", [(3, 20, 35, 37), (1, 6, 21, 23, 25)])
@pytest.mark.parametrize("last", [False, True])
def test_our_kernels_reorder_large_images(device, dtype, shape, last):
    x = torch.randint(0, 3, shape).to(device, dtype)
    orders, found = (x, x.movedim(1, -1).contiguous().movedim(-1, 1)), []
    assert len(kernels_run(lambda: found.append(for_kernel(orders[not last], last)))) == 1
    torch.testing.assert_close(found[0], orders[last], rtol=0, atol=0, check_stride=True)
    assert for_kernel(orders[last], last) is orders[last]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("autocasts", [False, True])
@pytest.mark.parametrize("shape", [(8, 64, 96, 96), (8, 64, 16, 24, 24)])
def test_a_repeated_depthwise_layer_gives_what_it_gave(device, autocasts, shape):
    rank = len(shape) - 2
    layer = getattr(nn, f"Conv{rank}d")(64, 64, 5, 1, 2, groups=64, device=device)
    x, found = torch.randn(shape, device=device, requires_grad=True), []
    for _ in range(2):
        with torch.autocast(device, torch.bfloat16, autocasts), taking_notes() as notes:
            out = accelerate(layer)(x)
        assert list(notes) == [(f"depthwise conv{rank}d", None)]
        found.append([out, *torch.autograd.grad(out, [x, *layer.parameters()], out)])
    torch.testing.assert_close(*found, rtol=0, atol=0, check_stride=True)


def test_a_repeated_depthwise_layer_follows_pytorchs_choice_of_library():
    plain = nn.Conv3d(8, 8, 5, padding=2, groups=8)
    fast, x = accelerate(copy.deepcopy(plain)), channels_last(torch.randn(3, 8, 26, 26, 26))
    for enabled in (True, False):
        with torch.backends.mkldnn.flags(enabled=enabled):
            assert fast(x).stride() == plain(x).stride()
