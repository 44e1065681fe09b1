"""The dense 3x3 convolutions that an accelerated model hands to us on the CPU."""

import contextlib
import copy
import warnings

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import paddle_lite_ops as plo
from harness import kernels_run
from paddle_lite_ops.torch import accelerate
from paddle_lite_ops.torch._memory import is_channels_last
from paddle_lite_ops.torch._takeover import _dense

LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@pytest.fixture(autouse=True)
def _small_layers_too(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(_dense, "FEWEST_PRODUCTS", 1)


def layer(rank=2, ksize=3, **options):
    return nn.Sequential(getattr(nn, f"Conv{rank}d")(32, 40, ksize, **options))


def images(rank=2):
    return torch.randn(2, 32, *(4, 14, 15)[-rank:])


def gradients(model, x):
    out = model(x := x.detach().requires_grad_())
    weights = torch.arange(out.numel()).cos().view(out.shape).to(out)
    return out, *torch.autograd.grad(out, [x, *model.parameters()], weights)


def is_ours(model, x, work=gradients, prepare=lambda model: model):
    """Whether we convolved. The results and their strides are PyTorch's either way."""
    fast, found = prepare(accelerate(copy.deepcopy(model), strict=True)), []
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "paddle_lite_ops")
        ran = kernels_run(lambda: found.extend(work(fast, x)))
    for actual, expected in zip(found, work(prepare(model), x), strict=True):
        scale = float(expected.detach().abs().max())
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5 * scale)
        assert (actual.is_contiguous(), is_channels_last(actual)) == (
            expected.is_contiguous(),
            is_channels_last(expected),
        )
    kernels = [kernel for op, kernel in ran if op.startswith("conv")]
    assert all("winograd" in kernel for kernel in kernels)
    return bool(kernels)


@pytest.mark.parametrize("images_last", [False, True])
@pytest.mark.parametrize("filter_last", [False, True])
@pytest.mark.parametrize(("rank", "batch"), [(2, 2), (3, 2), (3, 1)])
def test_either_memory_order(rank, batch, images_last, filter_last):
    model, x = layer(rank, padding=1), images(rank)[:batch]
    model = model.to(memory_format=LAST[x.ndim]) if filter_last else model
    assert is_ours(model, x.to(memory_format=LAST[x.ndim]) if images_last else x)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bias": False}, True),
        ({"padding": "same", "dilation": (2, 1)}, True),
        ({"padding": "valid"}, True),
        ({"rank": 3, "ksize": (1, 3, 3), "padding": "same"}, True),
        ({"rank": 3, "ksize": (2, 3, 3), "padding": "same"}, False),
        ({"stride": 2}, False),
        ({"groups": 2}, False),
        ({"ksize": 1}, False),
        ({"padding": 1, "padding_mode": "reflect"}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_which_layers(options, expected):
    assert is_ours(layer(**options), images(options.get("rank", 2))) == expected


def test_which_inputs(monkeypatch):
    assert is_ours(layer(), images()[..., 1:])
    assert is_ours(layer(), images()[:1].expand(3, -1, -1, -1))
    assert not is_ours(layer(), images()[0])
    assert not is_ours(layer(3), images(3)[0])
    assert not is_ours(layer().double(), images().double())
    monkeypatch.undo()
    for threads, side, expected in [(2, 15, False), (2, 48, True), (8, 48, False), (8, 96, True)]:
        monkeypatch.setattr(torch, "get_num_threads", lambda count=threads: count)
        assert is_ours(layer(), torch.randn(2, 32, side, side)) == expected


class Standardized(nn.Conv2d):
    def forward(self, x):
        weight = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        return functional.conv2d(x, weight=weight, bias=self.bias, padding=[1, 1])


def test_a_call_in_the_models_own_code():
    assert is_ours(Standardized(32, 40, 3), images())


def hooked(model):
    model[0].register_forward_hook(lambda module, inputs, out: out * 2)
    return model


def pruned(model):
    prune.l1_unstructured(model[0], "weight", 0.5)
    return model


def parametrized(model):
    parametrizations.weight_norm(model[0])
    return model


def replaced(model):
    model[0]._conv_forward = lambda x, weight, bias: functional.conv2d(x, -weight, bias)
    return model


@pytest.mark.parametrize("change", [hooked, pruned, parametrized, replaced])
def test_a_changed_module_runs_as_it_is(change):
    assert not is_ours(layer(), images(), prepare=change)


def twice(model, x):
    (slope,) = torch.autograd.grad(
        model(x := x.detach().requires_grad_()).square().sum(), x, create_graph=True
    )
    return slope, *torch.autograd.grad(slope.square().sum(), [*model.parameters()])


def checkpointed(model, x):
    out = checkpoint(model, x, use_reentrant=False)
    return out, *torch.autograd.grad(out.square().sum(), [*model.parameters()])


def inferred(model, x):
    with torch.inference_mode():
        return [model(x).relu_()]


def changed_in_place(model, x):
    out = model(x).mul_(2)
    return out, *torch.autograd.grad(out.square().sum(), [*model.parameters()])


def vectorized(model, x):
    return [jacobian(lambda x: model(x)[0, :3, 0, 0], x, vectorize=True)]


def mapped(model, x):
    return [torch.func.vmap(model)(x[None])]


def tangents(model, x):
    return torch.func.jvp(model, (x,), (x,))


def autocast(model, x):
    with torch.autocast("cpu"):
        return [model(x)]


def counted(model, x):
    with FlopCounterMode(display=False) as counter:
        (out := model(x)).sum().backward()
    return out, torch.tensor(float(counter.get_total_flops()))


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        *((work, True) for work in (twice, checkpointed, inferred, changed_in_place, vectorized)),
        *((work, False) for work in (mapped, tangents, autocast, counted)),
    ],
)
def test_with_the_rest_of_pytorch(work, expected):
    assert is_ours(layer(), images(), work) == expected


@pytest.mark.parametrize(
    ("x", "bias"),
    [
        (torch.ones(2, 33, 14, 14), torch.ones(40)),
        (torch.ones(2, 32, 2, 99), torch.ones(40)),
        (torch.ones(2, 32, 14, 14).double(), torch.ones(40)),
        (torch.ones(2, 32, 14, 14), torch.ones(41)),
        (torch.ones(2, 32, 14, 14), torch.ones(40).double()),
    ],
)
def test_errors_are_pytorchs(x, bias):
    model, messages = layer(), []
    model[0].bias = nn.Parameter(bias)
    for prepare in (contextlib.nullcontext, accelerate):
        prepare(model)
        with pytest.raises(RuntimeError) as caught:
            model(x)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_an_option_that_pytorch_refuses():
    with pytest.raises(TypeError, match="conv2d"):
        accelerate(layer(padding=True))(images())


@pytest.mark.parametrize("forced", [("reference", "conv2d"), ("depthwise_baseline", None)])
def test_a_forced_kernel_leaves_it_to_pytorch_for_that_while(forced):
    _dense._is_winograds.cache_clear()
    with plo.use_kernel(*forced):
        assert not is_ours(layer(), images())
    assert is_ours(layer(), images())


def test_the_filter_counts_and_not_the_modules_note_of_its_size():
    model = layer(padding=1)
    model[0].kernel_size = 3
    assert is_ours(model, images())
