"""PyTorch's normalizing modules under `accelerate`: their buffers, and a bias that they undo."""

import copy
import weakref

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd import forward_ad

import paddle_lite_ops as plo
from paddle_lite_ops.torch import accelerate
from paddle_lite_ops.torch._notes import taking_notes
from paddle_lite_ops.torch._takeover import _conv_modules, _pending

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
FOLDED = "a convolution's bias, before a norm"


@pytest.fixture(autouse=True)
def _everywhere(monkeypatch):
    monkeypatch.setattr(_pending, "FEWEST_ELEMENTS", {"cpu": 1, "cuda": 1})
    monkeypatch.setattr(_conv_modules, "ADDS_BIAS_APART", {"cpu", "cuda"})
    torch.manual_seed(0)


def step(model, x):
    model.zero_grad()
    out = model(leaf := x.clone().requires_grad_())
    (out * torch.arange(out.numel()).cos().view(out.shape).to(out)).sum().backward()
    return out, leaf.grad, [p.grad for p in model.parameters()], model.state_dict()


def compare(model, device, change=lambda model, number: None, dtype=torch.float64, **tolerances):
    """Gives the calls that were ours. On a GPU PyTorch's own misses buffers that are not dense."""
    models = accelerate(copy.deepcopy(model).to(device, dtype)), model.to(dtype)
    with taking_notes() as notes:
        for number in range(4):
            x = torch.randn(3, 4, 6, 8).to(device, dtype, memory_format=torch.channels_last) + 2
            for each in models:
                change(each, number)
            found = step(models[0], x), step(model, x.cpu())
            torch.testing.assert_close(*found, check_device=False, **tolerances)
    return {call for call, reason in notes if reason is None}


def spaced(model, number):
    model[0].running_var = model[0].running_var.repeat_interleave(2)[::2]


def unaligned(model, number):
    if number == 2:
        model[0].num_batches_tracked = model[0].num_batches_tracked.repeat(2)[1]


def scheduled(model, number):
    model[0].momentum = (1, 0.3, 1 / 3, 0)[number]


def cumulative(model, number):
    model[0].momentum = None


def without_a_count(model, number):
    if number == 2:
        model[0].num_batches_tracked = None


def frozen(model, number):
    model[0].train(number % 2 == 0).weight.requires_grad_(number < 2)


def untracked(model, number):
    model[0].track_running_stats = number != 2


def without_plans(model, number):
    plo.empty_cache()


@pytest.mark.parametrize(
    "change",
    [spaced, unaligned, scheduled, cumulative, without_a_count, frozen, untracked, without_plans],
)
def test_the_buffers_are_pytorchs_at_every_step(device, change):
    model = nn.Sequential(nn.BatchNorm2d(4), nn.ReLU())
    assert compare(model, device, change) == {"batch_norm + relu"}


def test_narrow_buffers_keep_their_dtype(device):
    model = nn.Sequential(nn.BatchNorm2d(4))
    assert compare(model, device, dtype=torch.bfloat16, rtol=0.03, atol=0.06) == {"batch_norm"}


def convolved(*later):
    convolution = nn.Conv2d(4, 4, 3)
    nn.init.normal_(convolution.bias, std=5)
    return nn.Sequential(nn.Sequential(convolution), nn.Identity(), *later)


@pytest.mark.parametrize(
    ("norm", "folds"),
    [
        (nn.BatchNorm2d(4), True),
        (nn.BatchNorm2d(4, track_running_stats=False).eval(), True),
        (nn.InstanceNorm2d(4, affine=True), True),
        (nn.BatchNorm2d(4).eval(), False),
        (nn.BatchNorm2d(4, momentum=None), False),
        (nn.BatchNorm2d(4, momentum=1.0), True),
        (nn.InstanceNorm2d(4, track_running_stats=True), False),
        (nn.GroupNorm(2, 4), False),
        (nn.MaxPool2d(2), False),
        (nn.Conv2d(4, 4, 1), False),
        (nn.Identity(), False),
    ],
)
def test_a_bias_is_left_out_only_if_the_norm_would_take_it_away(device, norm, folds):
    assert (FOLDED in compare(convolved(copy.deepcopy(norm)), device)) == folds


@pytest.mark.parametrize("hooked", ["0.0", "2"])
def test_a_hook_sees_the_bias(device, hooked):
    model = convolved(nn.BatchNorm2d(4))
    model.get_submodule(hooked).register_forward_hook(lambda _, given, out: out + given[0].mean())
    assert FOLDED not in compare(model, device)


def test_a_replaced_norm_sees_the_bias(device, monkeypatch):
    model = convolved(nn.BatchNorm2d(4))
    assert FOLDED in compare(model, device)
    monkeypatch.setattr(
        nn.BatchNorm2d, "forward", lambda self, x: x * self.weight.sum() + self.bias[0]
    )
    assert FOLDED not in compare(model, device)


def test_a_bias_that_is_left_out_under_autocast_reaches_the_running_mean(device):
    model, x = convolved(nn.BatchNorm2d(4)).to(device), torch.randn(8, 4, 9, 9, device=device)
    fast = accelerate(copy.deepcopy(model))
    with torch.autocast(device, torch.bfloat16), taking_notes() as notes:
        actual = fast(x)
    assert (FOLDED, None) in notes
    torch.testing.assert_close(actual.float(), model(x), rtol=0.03, atol=0.03)
    torch.testing.assert_close(fast.state_dict(), model.state_dict(), rtol=0.01, atol=1e-3)


def test_forward_mode_passes_a_convolution(device):
    model = convolved(nn.InstanceNorm2d(4)).to(device, torch.float64)
    x, tangent = torch.randn(2, 3, 4, 6, 6, device=device, dtype=torch.float64)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        found = [
            forward_ad.unpack_dual(each(dual)) for each in (model, accelerate(copy.deepcopy(model)))
        ]
    torch.testing.assert_close(*found)


class Keeping(nn.Module):
    """It normalizes a tensor that it made, of which `keep` may hold something."""

    def __init__(self, keep):
        super().__init__()
        self.keep, self.norm = keep, nn.BatchNorm2d(4)

    def forward(self, x):
        out = x * 2
        self.kept, self.address = self.keep(out), out.data_ptr()
        out = self.norm(out)
        return torch.relu(out)


@pytest.mark.parametrize(
    "keep",
    [
        lambda out: out,
        lambda out: out[0],
        lambda out: out.detach(),
        lambda out: out.data,
        lambda out: out.untyped_storage(),
        torch.utils.dlpack.to_dlpack,
        lambda out: out.cpu().numpy() if out.is_cpu else out,
        lambda out: out.share_memory_().shape if out.is_cpu else out,
        None,
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_overwrites_only_what_nothing_else_holds(device, keep, mode):
    model = Keeping(keep or (lambda out: None)).to(device).eval()
    fast, x = accelerate(copy.deepcopy(model)), torch.randn(2, 4, 3, 4, device=device)
    for _ in range(2):
        with mode():
            out = fast(x)
            torch.testing.assert_close(out, model(x))
        # Memory that has been freed may come back.
        assert out.is_cuda or (out.data_ptr() == fast.address) == (keep is None)


def test_inference_leaves_borrowed_memory_alone(device):
    array = torch.randn(2, 4, 3, 4).numpy()
    before, model = array.copy(), nn.Sequential(nn.BatchNorm2d(4), nn.ReLU()).to(device).eval()
    model.insert(0, borrowing := nn.Identity())
    borrowing.forward = lambda _: torch.from_numpy(array).to(device)
    with torch.no_grad():
        assert accelerate(model)(None).min() == 0
    assert (array == before).all()


class Frozen(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.BatchNorm2d(4).requires_grad_(False), nn.Conv2d(4, 1, 1)

    def forward(self, x):
        with torch.inference_mode(self.infers):
            x = x * 2
        self.seen = None if self.infers else weakref.ref(x)
        x = self.norm(x)
        return self.head(x)


@pytest.mark.parametrize("infers", [False, True])
def test_a_frozen_norms_result_is_a_tensor_of_its_own(device, infers):
    model = accelerate(Frozen().to(device).eval())
    model.infers = infers
    out = model(torch.randn(2, 4, 3, 3, device=device))
    assert infers or model.seen() is None
    out.sum().backward()
    assert model.head.weight.grad.any()


def test_a_bad_bias_is_not_hidden(device):
    model, x = (
        accelerate(convolved(nn.BatchNorm2d(4)).to(device)),
        torch.randn(2, 4, 5, 5).to(device),
    )
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        model(x[:1, :, :3, :3])
    assert not model[2].running_mean.any()
    model[0][0].bias.data[1] = torch.inf
    assert model(x).isnan().all((0, 2, 3)).tolist() == [False, True, False, False]
    model[0][0].bias.data = model[0][0].bias.data.double()
    with pytest.raises(RuntimeError, match="bias"):
        model(x)


def test_an_attribute_hides_a_parameter(device):
    def shadowed(model, number):
        for module in (model[0][0], model[2]):
            vars(module)["weight"] = module._parameters["weight"].detach() * number + 1

    assert compare(convolved(nn.BatchNorm2d(4)), device, shadowed) == {FOLDED, "batch_norm"}
