"""A call that repeats an earlier one skips the checks, and must not differ for that."""

from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch.autograd.functional import hessian, jacobian
from torch.nn import functional as theirs
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import paddle_lite_ops as plo
from harness import kernels_run
from paddle_lite_ops.torch import _serving, patch
from paddle_lite_ops.torch import functional as ours

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
CALLS = [
    ("max_pool2d", (3, 2, 1), {}),
    ("max_pool2d", ([2, 3],), {"ceil_mode": True}),
    ("avg_pool2d", (2,), {}),
    ("avg_pool2d", (2,), {"divisor_override": -3}),
    ("adaptive_avg_pool2d", ((None, 3),), {}),
    ("lp_pool2d", (2, 2), {}),
    ("interpolate", (), {"scale_factor": 1.5, "mode": "bilinear"}),
    ("pad", ([1, 2, 0, 1],), {"mode": "reflect"}),
    ("pad", ([1, -2, 0, 1],), {"mode": "replicate"}),
]


@pytest.fixture(autouse=True)
def _none_known():
    _serving._shortcuts.clear()


def step(function, x):
    leaf = x.detach().requires_grad_()
    out = function(leaf)
    (slope,) = torch.autograd.grad(out.square().sum(), leaf, create_graph=True)
    return function(x), out, slope, torch.autograd.grad(slope.square().sum(), leaf)


@devices
@pytest.mark.parametrize(("name", "args", "kwargs"), CALLS)
def test_repeats_follow_the_values_the_layout_and_the_dtype(device, name, args, kwargs):
    def call(library):
        return lambda x: getattr(library, name)(x, *args, **kwargs)

    for _ in range(3):
        x = torch.randn(2, 3, 6, 14, dtype=torch.float64, device=device)
        last = x.to(memory_format=torch.channels_last)
        for each in (x, last, x.float(), x[..., ::2], x[:1], torch._neg_view(x)):
            expected = step(call(theirs), each.cpu())
            with patch():
                patched = step(call(theirs), each)
            for actual in (step(call(ours), each), patched):
                torch.testing.assert_close(
                    actual, expected, rtol=1e-4, atol=1e-4, check_device=False
                )


def learnt(x):
    ours.max_pool2d(x, 2)
    assert len(_serving._shortcuts) == 1
    return x


def test_an_equal_argument_of_another_type_is_still_refused():
    x = learnt(torch.randn(1, 1, 4, 4))
    with pytest.raises(TypeError, match="kernel_size must be an integer"):
        ours.max_pool2d(x, 2.0)


@pytest.mark.parametrize(
    "call",
    [
        lambda library, x, n: library.interpolate(x, size=(n, n)),
        lambda library, x, n: library.adaptive_avg_pool2d(x, [n, 2]),
        lambda library, x, n: library.max_pool2d(x, (n, n)),
        lambda library, x, n: library.pad(x, (n, 0, 0, 0), mode="reflect"),
        lambda library, x, n: library.pad(x, (1, 0), value=n),
    ],
)
def test_an_argument_that_is_a_tensor_counts_by_its_value(call):
    x = torch.randn(1, 2, 6, 6)
    for n in (2, 3):
        expected = call(theirs, x, n)
        torch.testing.assert_close(call(ours, x, torch.tensor(n)), expected)
        with patch():
            torch.testing.assert_close(call(theirs, x, torch.tensor(n)), expected)


@pytest.mark.parametrize(("name", "args", "kwargs"), CALLS)
def test_vectorized_jacobians_and_hessians(name, args, kwargs):
    x, found = torch.rand(1, 2, 4, 6, dtype=torch.float64), []
    for library in (theirs, ours, ours):
        call = partial(lambda f, x: f(x, *args, **kwargs), getattr(library, name))
        slopes = jacobian(call, x, vectorize=True)
        found.append((slopes, hessian(lambda x, f=call: f(x).sin().sum(), x, vectorize=True)))
    torch.testing.assert_close(found[1:], [found[0]] * 2)


def test_a_tensor_that_lost_its_memory_is_still_refused():
    x = learnt(torch.randn(1, 1, 4, 4))
    x.untyped_storage().resize_(8)
    with pytest.raises(ValueError, match="must have memory"):
        ours.max_pool2d(x, 2)


def test_the_threads_modes_count():
    x, seen = learnt(torch.randn(1, 1, 4, 4, requires_grad=True)), []

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return function(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return function(*args, **kwargs or {})

    for mode in (Functions, Operators) * 2:
        with mode():
            ours.max_pool2d(x, 2)
    assert [name for name in seen if "pool" in name] == ["max_pool2d", "max_pool.default"] * 2
    for mode in (torch.no_grad, torch.inference_mode) * 2:
        with mode():
            assert not ours.max_pool2d(x, 2).requires_grad
    with torch.profiler.profile() as profile:
        ours.max_pool2d(x, 2)
    assert "paddle_lite_ops::max_pool" in [event.name for event in profile.events()]


def test_autocast_counts():
    x = torch.randn(1, 1, 4, 4, 4).bfloat16()
    for enabled in (False, False, True, True, False):
        with torch.autocast("cpu", enabled=enabled):
            assert ours.max_pool3d(x, 2).dtype == theirs.max_pool3d(x, 2).dtype


def test_a_kernel_that_is_forced_later_runs_and_trains():
    x = learnt(torch.randn(2, 2, 4, 4, requires_grad=True))
    with plo.use_kernel("reference"):
        assert kernels_run(lambda: ours.max_pool2d(x, 2))[0] == ("pool2d", "reference")
        out = ours.max_pool2d(x, 2)
    gradients = [torch.autograd.grad(y.sum(), x) for y in (out, theirs.max_pool2d(x, 2))]
    torch.testing.assert_close(*gradients)


def test_checkpointing_may_learn_in_one_pass_and_repeat_in_the_other():
    x = torch.randn(2, 2, 4, 4, requires_grad=True)
    gradients = [
        torch.autograd.grad(checkpoint(library.max_pool2d, x, 2, use_reentrant=False).sum(), x)
        for library in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients)


def as_compiled_code_does(x, window=(2, 2)):
    options = list(window), [2, 2], [0, 0], [1, 1], False, False, True, 0
    return torch.ops.paddle_lite_ops.avg_pool.default(x, False, *options)


@devices
def test_a_repeated_operator_follows_its_arguments_and_is_still_seen(device):
    seen = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function.name())
            return function(*args, **(kwargs or {}))

    for _ in range(3):
        x = torch.randn(2, 3, 6, 8, device=device)
        shifted = torch.randn(x.numel() + 1, device=device)[1:].view(x.shape)
        for each, window in ((x, (2, 2)), (x, (3, 2)), (shifted, (2, 2)), (x._neg_view(), (2, 2))):
            expected = theirs.avg_pool2d(each, window, 2)
            torch.testing.assert_close(as_compiled_code_does(each, window), expected)
        assert as_compiled_code_does(x.detach().requires_grad_()).grad_fn is not None
        with Watching():
            as_compiled_code_does(x)
        with pytest.raises(RuntimeError, match="kernel_size"):
            as_compiled_code_does(x, (2.0, 2.0))
    assert seen.count("paddle_lite_ops::avg_pool") == 3
