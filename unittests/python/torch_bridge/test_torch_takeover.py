"""`accelerate` within a model's own code: functions, subclasses and chains of norms."""

import copy
import functools
import gc
import pickle
import re
import traceback
import warnings
import weakref

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional
from torch.nn.functional import avg_pool2d
from torch.utils.checkpoint import checkpoint

from paddle_lite_ops.torch import accelerate, explain
from paddle_lite_ops.torch._notes import taking_notes
from paddle_lite_ops.torch._takeover import _pending, _small_pooling

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def _small_norms_too(monkeypatch):
    monkeypatch.setattr(_pending, "FEWEST_ELEMENTS", {"cpu": 1, "cuda": 1})
    monkeypatch.setitem(_small_pooling.FEWEST_POOLED, True, 0)
    torch.manual_seed(0)


def images(device="cpu", memory_format=torch.contiguous_format, dtype=torch.float64):
    return torch.randn(3, 4, 6, 8).to(device, dtype, memory_format=memory_format)


def step(model, x):
    torch.manual_seed(1)
    leaf = x.clone().requires_grad_()
    out = model(leaf.clone())
    (out * torch.arange(out.numel()).cos().view(out.shape).to(out)).sum().backward()
    return out, leaf.grad, [p.grad for p in model.parameters()], model.state_dict()


def taken(model, x=None, **tolerances):
    """What was ours, after checking all that a step gives against the plain model's.

    That runs on the CPU: a padded channels-last average's gradient differs on PyTorch 2.11's GPU.
    """
    x = images() if x is None else x
    model = model.to(x.device, x.dtype)
    fast = accelerate(copy.deepcopy(model))
    with taking_notes() as notes:
        actual = step(fast, x)
    assert actual[0].stride() == step(copy.deepcopy(model), x)[0].stride()
    expected = step(model.cpu(), x.cpu())
    torch.testing.assert_close(actual, expected, check_device=False, **tolerances)
    return sorted(call for call, reason in notes.elements() if reason is None)


class Running(nn.Module):
    """A module around one of the functions below."""

    def __init__(self, body):
        super().__init__()
        self.body, self.absent = body, None
        self.norm, self.relu = nn.BatchNorm2d(4), nn.ReLU(inplace=True)
        self.conv = nn.Conv2d(4, 4, 1)

    def forward(self, x):
        return self.body(self, x)


def nested(m, x):
    return m.conv(m.relu(m.norm(x)))


def in_statements(m, x):
    out = m.norm(x)
    out = functional.leaky_relu(out, 0.2, inplace=True)
    return out


def with_residual(m, x):
    out = m.norm(x.sin())
    if m.absent is not None:
        x = m.absent(x)
    out += x
    return torch.relu(out)


def residual_in_front(m, x):
    return functional.relu(x + m.norm(x.sin()))


def residual_from_a_branch(m, x):
    out = m.norm(x)
    if m.conv is not None:
        x = m.conv(x)
    out += x
    return m.relu(out)


def from_either_branch(m, x):
    gate = m.norm(x)
    if m.training:  # noqa: SIM108
        x = m.norm(x.cos())
    else:
        x = m.norm(x.sin())
    x = m.relu(x)
    return x * gate


def residual_changed_afterwards(m, x):
    other = x * 2
    out = m.relu(m.norm(x) + other)
    return out + other.add_(1)


def residual_broadcast(m, x):
    return m.relu(m.norm(x) + m.conv.weight[0])


def read_twice(m, x):
    out = m.norm(x)
    gate = functional.relu(out)
    return gate * out


def read_twice_in_one_statement(m, x):
    out = m.norm(x)
    out = functional.silu(out) + out
    return out


def seen_by_a_closure(m, x):
    def later():
        return out

    out = m.norm(x)
    out = functional.relu(out)
    return later()


def asked_between(m, x):
    out = m.norm(x)
    if out.ndim == 4:
        out = m.relu(out)
    return out


def deleted_between(m, x):
    out = m.norm(x)
    if m.absent is None:
        x = out
        del out
    return x


def never_used(m, x):
    out = m.norm(x)
    out = x * 2
    return out


def mode_ends_between(m, x):
    with torch.no_grad():
        out = m.norm(x)
    return functional.relu(out) * x


def in_a_loop(m, x):
    for _ in range(2):
        x = m.norm(x)
        if m.training:
            continue
        x = x * 2
    return x


def checkpointed(m, x):
    return checkpoint(nested, m, functional.max_pool2d(x, 2), use_reentrant=False)


def pooled(m, x, *, size=3):
    sides = [avg_pool2d(x, size, 1, 1), functional.max_pool2d(input=x, kernel_size=1)]
    return functional.interpolate(torch.cat([side * 2 for side in sides], 1), scale_factor=2)


def with_its_locals(m, x):
    return functional.max_pool2d(x, len(locals()))


CHAINS = {
    nested: ["batch_norm + relu"],
    in_statements: ["batch_norm + leaky_relu"],
    with_residual: ["batch_norm + add + relu"],
    residual_in_front: ["batch_norm + add + relu"],
    residual_from_a_branch: ["batch_norm"],
    from_either_branch: ["batch_norm", "batch_norm + relu"],
    residual_changed_afterwards: ["batch_norm + add + relu"],
    residual_broadcast: ["batch_norm"],
    read_twice: ["batch_norm"],
    read_twice_in_one_statement: ["batch_norm"],
    seen_by_a_closure: ["batch_norm"],
    asked_between: ["batch_norm"],
    deleted_between: ["batch_norm"],
    never_used: ["batch_norm"],
    mode_ends_between: ["batch_norm"],
    in_a_loop: ["batch_norm"] * 2,
    pooled: ["avg_pool2d", "interpolate", "max_pool2d"],
    with_its_locals: [],
}


@devices
@pytest.mark.parametrize("body", CHAINS, ids=lambda body: body.__name__)
def test_only_what_nothing_else_sees_is_fused(device, body):
    for training in (True, False):
        for memory_format in (torch.contiguous_format, torch.channels_last):
            model = Running(body).train(training).to(memory_format=memory_format)
            assert taken(model, images(device, memory_format)) == CHAINS[body]


def test_a_checkpoint_computes_again_what_it_computed():
    assert set(taken(Running(checkpointed))) == {"batch_norm", "max_pool2d"}


@devices
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("norm", "name"),
    [
        (nn.BatchNorm2d(4, momentum=None, affine=False), "batch_norm"),
        (nn.InstanceNorm2d(4, affine=True), "instance_norm"),
        (nn.GroupNorm(2, 4), "group_norm"),
    ],
)
def test_a_sequence_is_fused_across_its_levels(device, memory_format, norm, name):
    for activation in (nn.ReLU6(), nn.SiLU(), nn.GELU(), nn.LeakyReLU()):
        for last in (nn.Identity(), nn.Conv2d(4, 2, 1)):
            model = nn.Sequential(
                nn.Sequential(norm), nn.Identity(), nn.Sequential(activation, last)
            )
            model = copy.deepcopy(model).to(memory_format=memory_format)
            (chain,) = taken(model, images(device, memory_format))
            assert chain.startswith(f"{name} + ")


class Rectifying(nn.Module):
    def forward(self, x):
        """Its first statement is the last to read the argument."""
        x = functional.relu(x)
        return x * 2


class Returning(nn.Module):
    def forward(self, x):
        return x


class Rereading(nn.Module):
    def forward(self, x):
        y = functional.relu(x)
        return y * x


class Capturing(nn.Module):
    def forward(self, x):
        return functional.relu(x) * (lambda: x)()


class Matching(nn.Module):
    mode = "relu"

    def forward(self, x):
        match "relu":
            case self.mode:
                return functional.relu(x)


@devices
@pytest.mark.parametrize(
    ("layers", "chain"),
    [
        ([Rectifying()], "batch_norm + relu"),
        ([Returning(), nn.Sequential(Rectifying())], "batch_norm + relu"),
        ([Returning()], "batch_norm"),
        ([Rereading()], "batch_norm"),
        ([Capturing()], "batch_norm"),
        ([Matching()], "batch_norm"),
    ],
)
def test_a_chain_goes_on_in_a_module_that_reads_its_argument_once(device, layers, chain):
    assert taken(nn.Sequential(nn.BatchNorm2d(4), *layers), images(device)) == [chain]


class Centring(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm

    @property
    def centre(self):
        return self.norm.running_mean.view(-1, 1, 1).clone()

    def forward(self, x):
        return torch.sub(x, self.centre)


class Forwarding(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm

    def __getattr__(self, name):
        if name == "forwarded":
            return self.norm.running_mean.view(-1, 1, 1).clone()
        return super().__getattr__(name)

    def forward(self, x):
        return torch.sub(x, self.forwarded)


class Gauge:
    def __init__(self, norm):
        self.norm = norm

    @property
    def reading(self):
        return self.norm.running_mean.view(-1, 1, 1).clone()


def gauged_between(m, x):
    gauge = Gauge(m.norm)
    return torch.sub(m.norm(x), gauge.reading)


def counted_between(m, x):
    x = m.norm(x)
    if m.norm.num_batches_tracked > 0:
        x = m.relu(x)
    return x


def counted_by_a_variable(m, x):
    count = m.norm.num_batches_tracked
    x = m.norm(x)
    if count > 0:
        x = m.relu(x)
    return x


def negated_between(m, x):
    return torch.add(m.norm(x[..., :4].contiguous()), -m.norm.running_mean)


def compared_between(m, x):
    x = m.norm(x[..., :4].contiguous())
    return torch.mul(x, m.norm.running_mean != 0)


def test_code_that_reads_the_running_statistics_finds_them_moved():
    for reader in (Centring, Forwarding):
        norm = nn.BatchNorm2d(4)
        assert taken(nn.Sequential(norm, reader(norm))) == ["batch_norm"]
    for body in (
        gauged_between,
        counted_between,
        counted_by_a_variable,
        negated_between,
        compared_between,
    ):
        assert taken(Running(body)) == ["batch_norm"]


def mean_by_method(m, x):
    x.mean(*m.arguments, **m.options).detach_()
    return x.mean(*m.arguments, **m.options).mul_(2)


def mean_by_function(m, x):
    torch.mean(x, *m.arguments, **m.options).detach_()
    return torch.mean(x, *m.arguments, **m.options)


@devices
@pytest.mark.parametrize(
    ("arguments", "options", "is_taken"),
    [
        (((2, 3),), {"keepdim": True}, True),
        ((), {"dim": [-1, -2]}, True),
        (([3, -2], True), {}, True),
        (((1, 2), True), {}, False),
        ((3,), {}, False),
        ((), {}, False),
        (((2, 3),), {"dtype": torch.float64}, False),
    ],
)
@pytest.mark.parametrize("body", [mean_by_method, mean_by_function])
def test_a_mean_of_channels_last_planes_is_pooling(device, body, arguments, options, is_taken):
    model = Running(body)
    model.arguments, model.options = arguments, options
    assert (
        taken(model, images(device, torch.channels_last)) == ["adaptive_avg_pool2d"] * 2 * is_taken
    )
    assert taken(model, images(device)) == []


def test_a_mean_with_bad_axes_raises_pytorchs_error():
    model = accelerate(Running(mean_by_method))
    for axes, error in (((2, 2, 3), RuntimeError), ((-6, 3), IndexError), ((2.0, 3), TypeError)):
        model.arguments, model.options = (axes,), {}
        with pytest.raises(error):
            model(images(memory_format=torch.channels_last).requires_grad_())


def then_pooled(m, x):
    return functional.relu(functional.max_pool2d(m.relu(m.norm(x)), 3, 2, ceil_mode=True))


@devices
def test_max_pooling_ends_a_chain(device):
    x = torch.randn(2, 32, 9, 8).to(device, memory_format=torch.channels_last) / 8
    calling = Running(then_pooled)
    calling.norm = nn.BatchNorm2d(32)
    chain = "batch_norm + relu + max_pool2d"
    for model, expected in (
        (calling, [chain]),
        (nn.Sequential(nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2), nn.ReLU()), [chain]),
        (nn.Sequential(nn.BatchNorm2d(32), nn.MaxPool2d(3, 1)), ["batch_norm", "max_pool2d"]),
    ):
        assert taken(model, x, rtol=1e-4, atol=1e-4) == expected


@devices
@pytest.mark.parametrize("norm", [nn.BatchNorm2d(4), nn.InstanceNorm2d(4), nn.GroupNorm(2, 4)])
def test_autocast_gives_pytorchs_dtypes(device, norm):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), copy.deepcopy(norm), nn.SiLU()).to(device)
    x = images(device, torch.channels_last, torch.float32)
    with torch.autocast(device, torch.bfloat16), taking_notes() as notes:
        expected, actual = model(x), accelerate(model)(x)
    assert {reason for _, reason in notes} == {None}
    torch.testing.assert_close(actual, expected, check_stride=True, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("hooked", [0, 1, "all"])
def test_a_hook_sees_its_tensors(hooked):
    model, seen = accelerate(nn.Sequential(nn.BatchNorm2d(4), nn.ReLU()).double()), []
    add = nn.modules.module.register_module_forward_hook
    add = add if hooked == "all" else model[hooked].register_forward_hook
    with add(lambda _, inputs, output: seen.extend([*inputs, output])), taking_notes() as notes:
        model(images())
    assert list(notes) == [("batch_norm", None)]
    assert seen[1 if hooked != 1 else 0].min() < 0


class Padded(nn.MaxPool2d):
    def forward(self, x):
        return super().forward(self.__pad(x))

    def __pad(self, x):
        return functional.pad(x, (1, 0, 1, 0), mode="reflect")


class Inheriting(nn.AvgPool2d):
    pass


class NormAndActivation(nn.BatchNorm2d):
    def forward(self, x):
        x = functional.batch_norm(x, None, None, self.weight, self.bias, training=True)
        return functional.relu6(x)


def test_subclasses_and_their_pickles():
    model = nn.Sequential(Padded(2), NormAndActivation(4), Inheriting(2))
    calls = ["avg_pool2d", "batch_norm + relu6", "max_pool2d", "pad"]
    assert taken(model) == calls
    with taking_notes() as notes:
        model(images())
        assert not notes
        pickle.loads(pickle.dumps(accelerate(model)))(images())
    assert sorted(call for call, _ in notes) == calls


def test_a_change_after_accelerate_counts():
    model = accelerate(Running(in_statements).double())
    model(x := images())
    model.norm = nn.Tanh()
    assert torch.equal(model(x), functional.leaky_relu(x.tanh(), 0.2))
    model = accelerate(nn.Sequential(nn.BatchNorm2d(4), nn.ReLU()).double())
    model[1].forward = torch.neg
    assert model(x).min() < 0


def failing(m, x):
    x = m.norm(x)
    return m.conv(x[0, 0])  # The line that fails.


@devices
@pytest.mark.parametrize(
    "options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}]
)
def test_batch_norm_modules_over_several_steps(device, options):
    model = nn.Sequential(nn.BatchNorm2d(4, **options), nn.ReLU()).to(device, torch.float64)
    fast = accelerate(copy.deepcopy(model))
    for training in (True, True, False, True):
        x, spaced = images(device), torch.rand(8).to(device, torch.float64)
        for each in (model, fast) if model[0].affine else ():
            each[0].weight = nn.Parameter(spaced[::2])
        torch.testing.assert_close(step(fast.train(training), x), step(model.train(training), x))


def scaled(m, x, by=2.0):
    return functional.max_pool2d(x, 2) * by


def test_a_default_that_changes_counts(monkeypatch):
    model, x = accelerate(Running(scaled)), images()
    before = model(x)
    monkeypatch.setattr(scaled, "__defaults__", (6.0,))
    torch.testing.assert_close(model(x), 3 * before)


def test_an_error_is_pytorchs_and_points_at_its_line():
    with pytest.raises(RuntimeError, match="conv2d") as raised:
        accelerate(Running(failing).double())(images())
    assert "The line that fails" in "".join(traceback.format_tb(raised.tb))
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        accelerate(nn.BatchNorm2d(4))(torch.ones(1, 4, 1, 1))
    with pytest.raises(RuntimeError, match="running_mean should contain 3"):
        accelerate(nn.BatchNorm2d(4))(torch.ones(2, 3, 2, 2))


def test_a_file_that_changed_since_its_import_is_not_read(tmp_path):
    source = "import torch\ndef body(m, x):\n    return torch.nn.functional.avg_pool2d(x, 2)\n"
    (file := tmp_path / "model.py").write_text(source.replace("avg", "max"))
    exec(compile(source, str(file), "exec"), scope := {})
    assert taken(Running(scope["body"])) == []


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU())

    def forward(self, x):
        return functional.max_pool2d(self.layers(x) + x, 2)


@pytest.mark.parametrize("way", ["script", "trace", "fx", "export", "compile"])
def test_tracers_see_the_models_own_code(way):
    if way in ("script", "trace") and not hasattr(torch.jit, way):
        pytest.skip("this PyTorch has no TorchScript")
    model, x = Block().double().eval(), images()
    expected = model(x)
    convert = {
        "script": lambda model: torch.jit.script(model),
        "trace": lambda model: torch.jit.trace(model, x, check_trace=False),
        "fx": torch.fx.symbolic_trace,
        "export": lambda model: torch.export.export(model, (x,)).module(),
        "compile": lambda model: torch.compile(model, backend="aot_eager", fullgraph=True),
    }[way]
    with warnings.catch_warnings(), taking_notes() as notes:
        warnings.filterwarnings("ignore", ".*torch.jit")
        torch.testing.assert_close(convert(accelerate(model))(x), expected)
    assert not any("max_pool" in call for call, reason in notes if reason is None)


def test_a_closure_is_not_kept():
    seen = []

    def body(m, x):
        held = x.sin()
        seen.append(weakref.ref(held))
        return functools.wraps(scaled)(make_closure(held))()

    accelerate(Running(body))(images())
    gc.collect()
    assert seen[0]() is None


def make_closure(held):
    def closure():
        return functional.max_pool2d(held, 2)

    return closure


def test_a_gradient_penalty():
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.InstanceNorm2d(4, affine=True), nn.LeakyReLU())
    x, found = images().requires_grad_(), []
    for each in (model.double(), accelerate(copy.deepcopy(model))):
        (slope,) = torch.autograd.grad(each(x).square().sum(), x, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [x, each[1].weight]))
    torch.testing.assert_close(*found)


def test_explain_tells_and_changes_nothing(capsys, monkeypatch):
    monkeypatch.setattr(_pending, "FEWEST_ELEMENTS", {"cpu": 500 << 4})
    model = nn.Sequential(Block(), nn.BatchNorm2d(4), nn.Dropout()).double()
    x, before = images(), copy.deepcopy(model.state_dict())
    state = torch.get_rng_state()
    explain(model, x)
    ours, left = capsys.readouterr().out.split("Left to PyTorch")
    assert re.search(r"1  batch_norm \+ relu\n +1  max_pool2d", ours)
    assert "1  batch_norm: the tensor is small" in left
    assert re.search(r"Forward and backward.* ms in PyTorch, .* ms accelerated", left)
    torch.testing.assert_close(model.state_dict(), before)
    assert torch.equal(state, torch.get_rng_state())
    assert all(p.grad is None for p in model.parameters())
    with taking_notes() as notes:
        model(x)
    assert not notes
