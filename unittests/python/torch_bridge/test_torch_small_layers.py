"""Small layers, which `accelerate` takes straight to PyTorch's kernels. No step may go missing."""

import copy
import subprocess
import sys

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import paddle_lite_ops as plo
from paddle_lite_ops.torch import accelerate
from paddle_lite_ops.torch._notes import taking_notes
from paddle_lite_ops.torch._takeover import _small_pooling

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


class Net(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4, **options)
        self.relu = nn.ReLU()

    def forward(self, x):
        return self.relu(self.norm(self.conv(x)))


def assert_same(model, fast, x=None):
    x = torch.randn(2, 4, 5, 6) if x is None else x
    torch.testing.assert_close(fast(x), model(x), rtol=0, atol=0)
    torch.testing.assert_close(fast.state_dict(), model.state_dict(), rtol=0, atol=0)


@devices
@pytest.mark.parametrize(
    "options", [{}, {"momentum": None}, {"momentum": 1}, {"affine": False}, {"eps": 0.5}]
)
def test_a_batch_norm_has_pytorchs_bits(device, options):
    model = Net(**options).to(device)
    fast = accelerate(copy.deepcopy(model))
    for training in (True, True, False):
        assert_same(model.train(training), fast.train(training), torch.randn(2, 4, 5, 6).to(device))


def weight_as_buffer(m):
    weight = m.norm.weight.detach() * 2
    del m.norm.weight
    m.norm.register_buffer("weight", weight)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        weight_as_buffer,
        lambda m: setattr(m.norm, "num_batches_tracked", None),
        lambda m: m.norm._buffers.update(running_mean=None, running_var=None),
        lambda m: setattr(m.norm, "_check_input_dim", torch.neg_),
        lambda m: setattr(m.conv, "stride", (2, 1)),
        lambda m: setattr(m.conv, "_conv_forward", lambda x, weight, bias: x * 2),
        lambda m: vars(m).update(relu=torch.neg),
        lambda m: m.norm.register_forward_pre_hook(lambda _, given: -given[0]),
        lambda m: setattr(m.relu, "_call_impl", torch.neg),
        lambda m: setattr(m.relu, "_compiled_call_impl", torch.neg),
    ],
)
def test_a_change_to_a_layer_counts(change, training):
    model = Net().train(training)
    fast = accelerate(copy.deepcopy(model))
    assert_same(model, fast)
    for each in (model, fast):
        change(each)
    assert_same(model, fast)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (Net, "relu", property(lambda self: torch.neg)),
        (Net, "__getattr__", lambda self, name: torch.neg),
        (nn.ReLU, "forward", staticmethod(torch.neg)),
        (nn.ReLU, "__call__", lambda self, x: -x),
        (nn.Module, "_call_impl", lambda self, x: self.forward(x) + 1),
        (nn.Conv2d, "_conv_forward", lambda self, x, weight, bias: x * 2),
        (nn.Conv2d, "stride", property(lambda self: (2, 1))),
        (nn.BatchNorm2d, "eps", property(lambda self: 0.5)),
        (nn.BatchNorm2d, "_check_input_dim", lambda self, x: x.neg_()),
        (nn.BatchNorm2d, "__getattr__", lambda self, name: nn.Module.__getattr__(self, name) * 2),
        (functional, "conv2d", lambda x, *rest: x * 2),
        (functional, "batch_norm", lambda x, *rest: x * 2),
    ],
)
def test_a_change_to_a_class_counts(monkeypatch, owner, name, value):
    fast = accelerate(copy.deepcopy(model := Net()))
    assert_same(model, fast)
    monkeypatch.setattr(owner, name, value, raising=False)
    assert_same(model, fast)


def test_a_hook_on_every_module_runs():
    fast = accelerate(copy.deepcopy(model := Net()))
    with nn.modules.module.register_module_forward_hook(lambda _, given, out: out + 1):
        assert_same(model, fast)


@pytest.mark.parametrize("layer", [nn.MaxPool2d(2), nn.Upsample(scale_factor=2)])
def test_a_served_class_that_changes_is_not_fused(monkeypatch, layer):
    fast = accelerate(copy.deepcopy(model := nn.Sequential(nn.BatchNorm2d(4), layer)))
    monkeypatch.setattr(type(layer), "forward", lambda self, x: -x)
    x = torch.randn(4, 4, 128, 128)
    torch.testing.assert_close(fast(x), model(x))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    ("layer", "name"),
    [
        (nn.MaxPool2d(2), "max_pool2d"),
        (nn.AdaptiveAvgPool2d(1), "adaptive_avg_pool2d"),
        (nn.Upsample(scale_factor=2), "interpolate"),
        (nn.ReflectionPad2d(1), "pad"),
        (nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"), "pad"),
        (nn.Conv2d(4, 4, 5, groups=4), "conv2d"),
        (nn.ReLU(), "relu"),
        (nn.ReLU6(), "hardtanh"),
        (nn.GELU(), "gelu"),
    ],
)
def test_a_module_calls_a_function_that_was_replaced(monkeypatch, layer, name, compiles):
    fast = accelerate(copy.deepcopy(model := nn.Sequential(nn.BatchNorm2d(4), layer)))
    # After init_process_group Dynamo lists PyTorch's functions anew, and would keep the replacement.
    torch._dynamo.trace_rules.get_torch_obj_rule_map()
    monkeypatch.setattr(functional, name, lambda x, *rest, **options: -x)
    torch.compiler.reset()
    run = torch.compile(fast, backend="eager", fullgraph=True) if compiles else fast
    x = torch.randn(4, 4, 128, 128)
    torch.testing.assert_close(run(x), model(x), rtol=1e-4, atol=1e-4)


def test_a_module_of_torchvision_calls_a_function_that_was_replaced(monkeypatch):
    fast = accelerate(pytest.importorskip("torchvision").ops.RoIAlign(2, 1.0, 2))
    monkeypatch.setattr(sys.modules["torchvision.ops.roi_align"], "roi_align", lambda x, *_: -x)
    x = torch.randn(1, 2, 4, 4)
    assert torch.equal(fast(x, torch.zeros(1, 5)), -x)


@pytest.mark.parametrize(
    "change",
    [
        "nn.Conv2d._conv_forward = negating(nn.Conv2d._conv_forward)\n"
        "for kind in (nn.ReLU, nn.MaxPool2d, nn.modules.batchnorm._BatchNorm):\n"
        "    kind.forward = negating(kind.forward)",
        "for name in ('conv2d', 'batch_norm', 'group_norm', 'max_pool2d'):\n"
        "    setattr(nn.functional, name, negating(getattr(nn.functional, name)))",
        "nn.Conv2d = type('Conv2d', (nn.Conv2d,), {'forward': negating(nn.Conv2d.forward)})\n"
        "nn.Hardswish.forward = nn.ReLU.forward",
    ],
    ids=["methods", "functions", "classes"],
)
def test_what_was_replaced_before_our_import_runs(change):
    code = f"""
import copy, torch
from torch import nn

def negating(function):
    return lambda *args, **options: -function(*args, **options)

{change}
from paddle_lite_ops.torch import accelerate

for layers in [nn.Conv2d(32, 32, 3)], [nn.BatchNorm2d(32)], [nn.GroupNorm(2, 32), nn.ReLU()], [nn.MaxPool2d(2)]:
    for side in (8, 256):
        model, x = nn.Sequential(*layers), torch.randn(2, 32, side, side)
        torch.testing.assert_close(accelerate(copy.deepcopy(model))(x), model(x), rtol=0, atol=1e-4)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_a_mode_is_shown_the_same_functions():
    class Listing(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    fast, x, seen = accelerate(Net()), torch.randn(2, 4, 5, 6), []
    with Listing():
        fast(x)
    assert {functional.conv2d, functional.batch_norm, functional.relu} <= set(seen)


def test_errors_are_pytorchs():
    fast = accelerate(Net())
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        fast(torch.randn(1, 4, 3, 3))
    del fast.relu
    with pytest.raises(AttributeError, match="'Net' object has no attribute 'relu'"):
        fast(torch.randn(1, 4, 5, 5))


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.MaxPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(3), nn.AdaptiveAvgPool2d((1, 1))
        )

    def forward(self, x):
        x = self.layers(functional.max_pool2d(x, kernel_size=2, stride=1))
        return functional.adaptive_avg_pool2d(functional.avg_pool2d(x, 1), output_size=1)


def count_ours(model, x):
    with taking_notes() as notes:
        torch.testing.assert_close(model(x), Pooling()(x))
    assert notes.total() == 6
    return sum(count for (_, reason), count in notes.items() if reason is None)


@devices
def test_small_pooling_is_left_only_where_pytorchs_is_repeatable(device, monkeypatch):
    fast, x = accelerate(Pooling()), torch.randn(2, 4, 9, 9, device=device).double()
    assert count_ours(fast, x) == (2 if x.is_cuda else 6)
    monkeypatch.setitem(_small_pooling.FEWEST_POOLED, False, 1 << 21)
    assert count_ours(fast, x) == 2
    assert count_ours(fast, torch.randn(2, 4, 600, 600).to(x)) == 4
    assert count_ours(accelerate(Pooling(), strict=True), x) == 6
    with plo.use_kernel("reference", op="sigmoid"):
        assert count_ours(fast, x) == 6
    torch.use_deterministic_algorithms(True)
    try:
        assert count_ours(fast, x) == 6
    finally:
        torch.use_deterministic_algorithms(False)
