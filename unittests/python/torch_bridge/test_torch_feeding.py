"""A resize and a concatenation that `accelerate` makes for the convolution that reads them."""

import contextlib
import copy
import warnings

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from harness import kernels_run
from paddle_lite_ops.torch import _autocast, accelerate, patch
from paddle_lite_ops.torch._notes import taking_notes
from paddle_lite_ops.torch._ops._joining import join_channels
from paddle_lite_ops.torch._takeover._pending import FEWEST_ELEMENTS


@pytest.fixture(autouse=True)
def _small_images_too(monkeypatch):
    torch.manual_seed(0)
    for device in FEWEST_ELEMENTS:
        monkeypatch.setitem(FEWEST_ELEMENTS, device, 1)


def joined_in_place(m, x, skips):
    return m.conv(torch.cat([m.up(x), skips.pop()], 1))


def joined_by_name(m, x, skips):
    (skip,) = skips
    x = functional.interpolate(x, scale_factor=2.0, mode="bilinear")
    if skip is not None:
        x = torch.cat((x, skip), dim=1)
    return m.conv(x)


def changed_while_joining(m, x, skips):
    return m.conv(torch.cat([m.up(x), m.up(x.mul_(2))], 1))


def joined_for_the_caller(m, x, skips):
    return torch.cat([m.up(x), skips[0]], 1)


def joined_otherwise(m, x, skips):
    return m.conv(torch.cat([m.up(x), m.up(x)], -3)), torch.cat([m.up(x), skips[0]])


class Decoder(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.up = body, nn.Upsample(scale_factor=2, mode="bilinear")
        self.conv = nn.Sequential(nn.Conv2d(8, 4, 3))

    def forward(self, x, skip):
        return self.body(self, x, [skip])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("body", "is_taken"),
    [
        (joined_in_place, True),
        (joined_by_name, True),
        (changed_while_joining, True),
        (joined_for_the_caller, False),
        (joined_otherwise, False),
    ],
)
def test_a_resize_and_a_concatenation_for_a_convolution(device, order, body, is_taken, monkeypatch):
    if device == "cpu":
        # As autocast does on a GPU.
        monkeypatch.setattr(_autocast, "_has_rule", lambda name, _: name.startswith("upsample"))
    model, found = Decoder(body).to(device, memory_format=torch.channels_last), []
    given = [
        torch.randn(3, 4, n, n).to(device, torch.bfloat16, memory_format=order) for n in (5, 10)
    ]
    for each, block in ((model, patch), (accelerate(copy.deepcopy(model)), contextlib.nullcontext)):
        leaves = [x.clone().requires_grad_() for x in given]
        with torch.autocast(device, torch.bfloat16), taking_notes() as notes, block():
            outs = tree_leaves(each(*(leaf.clone() for leaf in leaves)))
        sum(out.float().square().sum() for out in outs).backward()
        found.append((outs, [out.stride() for out in outs], [leaf.grad for leaf in leaves]))
    torch.testing.assert_close(*found)
    assert (("cat, for a convolution", None) in notes) == is_taken


class Joining(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 2, 3).to(memory_format=torch.channels_last)

    def forward(self, a, b):
        if a.is_nested or a.is_meta:
            return torch.cat([a, b], 1) if a.is_nested else functional.interpolate(a, 3)
        return self.conv(torch.cat([a, b], 1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("channels", [(4, 4), (3, 5), (1, 7), (0, 8)])
def test_volumes_are_joined_with_every_derivative(device, channels):
    model, order = Joining(), torch.channels_last_3d
    model.conv = nn.Conv3d(8, 2, 3)
    model.to(device, torch.float64, memory_format=order)
    fast, found = accelerate(copy.deepcopy(model)), []
    given = [
        torch.randn(2, n, 3, 4, 5).to(device, torch.float64, memory_format=order) for n in channels
    ]
    leaves = [x.requires_grad_() for x in given]
    for each in (model, fast):
        slopes = torch.autograd.grad(each(*leaves).square().sum(), leaves, create_graph=True)
        penalty = sum(slope.square().sum() for slope in slopes)
        rows = jacobian(each, tuple(leaves), vectorize=True)
        found.append([each(*leaves), torch.autograd.grad(penalty, leaves), rows])
        found[-1].append(torch.autograd.grad(found[-1][0].square().sum(), leaves))
    torch.testing.assert_close(*found)
    with pytest.raises(RuntimeError, match="Sizes of tensors must match"):
        fast(torch.cat([given[1]] * 2), given[1])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 5, 7), (1, 3, 4, 9)])
@pytest.mark.parametrize("channels", [(16, 8), (3, 2, 6)])
def test_our_kernels_join_and_split(device, dtype, shape, channels):
    def pixels(count):
        return torch.randn(*shape, count).to(device, dtype).movedim(-1, 1)

    pieces, grad, found = [pixels(n).requires_grad_() for n in channels], pixels(sum(channels)), []

    @torch.autograd.set_multithreading_enabled(False)
    def step():
        out = join_channels(pieces)
        found.extend([out, *torch.autograd.grad(out, pieces, grad)])

    assert [op for op, _ in kernels_run(step)] == ["concat", "split"]
    expected = [torch.cat(pieces, 1), *grad.split(channels, 1)]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert found[0].neg_().stride() == expected[0].stride()


def test_unusual_pieces_are_joined_as_in_pytorch():
    model, x = Joining().double(), torch.randn(3, 4, 6, 8).double()
    fast = accelerate(copy.deepcopy(model))
    with torch.autocast("cpu"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.testing.assert_close(fast(x, x.float()), model(x, x.float()))
        assert fast(x.to("meta", torch.bfloat16), None).shape == (3, 4, 3, 3)
        nested = torch.nested.nested_tensor([x[0], x[1]])
        torch.testing.assert_close(fast(nested, nested).values(), model(nested, nested).values())
    slopes = [jacobian(lambda a, m=m: m(a, x), x, vectorize=True) for m in (fast, model)]
    torch.testing.assert_close(*slopes)
