"""Any registered op in PyTorch."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import paddle_lite_ops as plo
from harness import ROOT, kernels_run
from paddle_lite_ops.torch import functional, ops

PLUGINS = ROOT / "docs/examples/plugins"
IMAGE, CHANNELS = (2, 3, 5, 4), (3,)
# An op, the shapes of its floating-point inputs, and its call.
CASES = {
    "pool2d": ([IMAGE], lambda f, x: f(x, ksize=3, strides=2, paddings=[0, 1, 1, 2])),
    "pool1d": ([(2, 3, 7)], lambda f, x: f(x, ksize=3, pooling_type="lp", norm_type=3)),
    "max_pool2d_with_index": ([IMAGE], lambda f, x: f(x, ksize=2, data_format="NHWC").out),
    "conv2d": (
        [IMAGE, (3, 1, 2, 2), CHANNELS],
        lambda f, *x: f(*x, groups=3, padding_algorithm="SAME"),
    ),
    "conv2d_transpose": (
        [(2, 3, 2, 2), (3, 2, 2, 2), IMAGE],
        lambda f, x, w, like: f(x, w, like=like, strides=2),
    ),
    "batch_norm": ([IMAGE, *[CHANNELS] * 4], lambda f, *x: f(*x)),
    "matmul": ([(2, 3, 4), (4, 2)], lambda f, *x: f(*x)),
    "elementwise_mul": ([IMAGE, (4,)], lambda f, *x: f(*x)),
    "concat": ([IMAGE, (2, 1, 5, 4)], lambda f, *x: f(list(x), axis=1)),
    "sum": ([IMAGE, IMAGE], lambda f, x, y: f([x, y, x])),
    "reshape": ([IMAGE], lambda f, x: f(x, shape=[6, -1])),
    "softmax": ([(3, 4)], lambda f, x: f(x)),
    "mean": ([IMAGE], lambda f, x: f(x)),
    "scale": ([()], lambda f, x: f(x, scale=3, bias=1)),
}


def tensors_for(type, device, channels_last):
    made = [torch.randn(shape, dtype=torch.float64, device=device) for shape in CASES[type][0]]
    made = [
        x.to(memory_format=torch.channels_last) if channels_last and x.ndim == 4 else x
        for x in made
    ]
    return [x.requires_grad_() for x in made]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("type", CASES)
def test_values_gradients_and_fakes(torch_device, type, channels_last):
    inputs, call = tensors_for(type, torch_device, channels_last), CASES[type][1]
    out = call(getattr(ops, type), *inputs)
    on_arrays = call(getattr(plo.ops, type), *(x.detach().cpu().numpy() for x in inputs))
    np.testing.assert_allclose(out.detach().cpu(), on_arrays, rtol=1e-12, atol=1e-12)
    assert torch.autograd.gradcheck(lambda *x: call(getattr(ops, type), *x), inputs, fast_mode=True)
    with FakeTensorMode() as mode:
        fake = call(getattr(ops, type), *map(mode.from_tensor, inputs))
    assert (fake.shape, fake.dtype, fake.device) == (out.shape, out.dtype, out.device)
    assert fake.stride() == out.stride()


def test_every_op_has_a_function():
    assert plo.torch.ops is ops
    for type in plo.list_ops():
        listed = set(inspect.signature(getattr(ops, type)).parameters) - {"device"}
        assert listed == set(inspect.signature(getattr(plo.ops, type)).parameters) - {
            "name",
            "stream",
        }
    assert dir(ops) == plo.list_ops()


def test_only_the_gradients_that_are_needed_are_computed():
    x, weight = torch.randn(IMAGE), torch.randn(2, 3, 2, 2, requires_grad=True)
    out = ops.conv2d(x, weight)
    with plo._core.Trace() as trace:
        out.backward(torch.ones_like(out))
    assert [entry.bytes for entry in trace.entries] == [x.nbytes + out.nbytes + weight.nbytes]
    torch.testing.assert_close(
        weight.grad, torch.nn.grad.conv2d_weight(x, weight.shape, torch.ones_like(out))
    )


def test_backward_keeps_only_what_the_gradient_reads():
    x, kept = torch.randn(IMAGE, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
        out = ops.relu(x)
        ops.mean(out)
    assert [value.data_ptr() for value in kept] == [out.data_ptr()]


def test_saved_tensors_may_come_back_in_another_order():
    x = torch.randn(IMAGE).to(memory_format=torch.channels_last).requires_grad_()
    for pool in (lambda x: ops.pool2d(x, ksize=2), lambda x: functional.max_pool2d(x, 2, 1)):
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda x: x):
            out = pool(x)
        grads = [torch.autograd.grad(y.square().sum(), x) for y in (out, torch.max_pool2d(x, 2, 1))]
        torch.testing.assert_close(*grads)


def test_inputs_are_never_changed():
    x, ones = torch.randn(IMAGE), [torch.ones(CHANNELS) for _ in range(4)]
    ops.batch_norm(x, *ones)
    assert ops.sgd(ones[0], ones[1], torch.tensor([0.25])).tolist() == [0.75] * 3
    assert torch.stack(ones).eq(1).all()


def test_an_op_without_inputs_takes_a_device(torch_device):
    def function():
        return ops.fill_constant(shape=[2], value=3, dtype=torch.float64, device=torch_device)

    expected = torch.full([2], 3, dtype=torch.float64, device=torch_device)
    for each in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(each(), expected)


def test_a_subclass_comes_back():
    class Subclass(torch.Tensor):
        pass

    assert type(ops.sum([torch.ones(2), torch.ones(2).as_subclass(Subclass)])) is Subclass


def test_a_plugins_gradient_is_its_makers(sample_ops):
    x = torch.randn(7, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(ops.sample__pair_max, x)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        torch.autograd.gradcheck(lambda x: ops.sample__pair_max(x, bug="shifted"), x)
    # A gradient that is composed of ops with gradients has one itself.
    assert torch.autograd.gradgradcheck(lambda x: ops.sample__scale(x, factor=3).square(), x)
    (grad,) = torch.autograd.grad(ops.sample__pair_max(x).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="sample__pair_max_grad: the op has no gradient"):
        grad.sum().backward()


def test_a_plugin_without_16_bit_kernels_autocasts_to_float32(sample_ops):
    with torch.autocast("cpu", torch.bfloat16):
        assert ops.sample__scale(torch.ones(2, dtype=torch.bfloat16)).dtype == torch.float32


def test_a_plugin_declares_its_autocast_rule(library):
    plo.load_op_library(library("body_ops"))
    x, bins = torch.ones(1, 2, 3), torch.zeros(1, 2, 3, dtype=torch.int64)
    assert ops.body__histogram(x.bfloat16(), bins, size=1).dtype == torch.bfloat16
    with torch.autocast("cpu", torch.bfloat16):
        assert ops.body__histogram(x.bfloat16(), bins, size=1).dtype == torch.float32
        assert ops.body__center(x)[0].dtype == torch.bfloat16


def test_the_tutorials_op_and_kernel_serve_pytorch():
    """In a process of its own, as the kernel would stay for every later test."""
    code = f"""
import torch
import paddle_lite_ops as plo
from paddle_lite_ops.torch import functional, ops

sources = ["{PLUGINS}/" + name for name in ("maxout_op.cc", "halving_kernel.cc")]
plo.cpp_extension.load("for_pytorch", sources)

def ours(x):
    return functional.max_pool2d(ops.mylib__maxout(x, groups=2), 2)

def theirs(x):
    return torch.max_pool2d(x.unflatten(1, (-1, 2)).amax(2), 2)

compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
for function, shape in ((ours, (2, 4, 6, 8)), (compiled, (2, 4, 6, 8)), (compiled, (3, 6, 4, 10))):
    x = torch.randn(shape, requires_grad=True)
    with plo._core.Trace() as trace:
        actual = function(x)
    assert "halving" in [entry.kernel for entry in trace.entries]
    results = [(y, *torch.autograd.grad(y.square().sum(), x)) for y in (actual, theirs(x))]
    torch.testing.assert_close(*results)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


def test_a_librarys_kernel_can_be_forced_in_training(torch_device):
    library = "onednn" if torch_device == "cpu" else "cudnn"
    if library not in plo.kernels("pool2d"):
        pytest.skip(f"this build has no {library}")
    x = torch.randn(2, 8, 6, 6, device=torch_device, requires_grad=True)
    expected = torch.autograd.grad(torch.max_pool2d(x, 2).square().sum(), x)
    for pool in (lambda: functional.max_pool2d(x, 2), lambda: ops.pool2d(x, ksize=2, strides=2)):
        with plo.use_kernel(library):
            try:
                assert kernels_run(pool)[0] == ("pool2d", library)
            except NotImplementedError as error:
                pytest.skip(str(error))
            torch.testing.assert_close(torch.autograd.grad(pool().square().sum(), x), expected)


X = torch.zeros(IMAGE)
ERRORS = {
    "there is no op 'pool_2d'; did you mean 'pool2d'": lambda: ops.pool_2d,
    "pool2d: there is no attribute 'kernel_size'; did you mean 'ksize'": lambda: ops.pool2d(
        X, kernel_size=2
    ),
    "pool2d: ksize must have 2 entries": lambda: ops.pool2d(X, ksize=[1, 2, 3]),
    "pool2d: X must be a tensor, got ndarray": lambda: ops.pool2d(X.numpy(), ksize=2),
    "pool2d: X is required": lambda: ops.pool2d(ksize=2),
    "pool2d: X must have 4 axes": lambda: ops.pool2d(X[0], ksize=2),
    "relu: cannot take a tensor on the device meta": lambda: ops.relu(X.to("meta")),
    "relu: cannot take a tensor of torch.complex64": lambda: ops.relu(X.to(torch.complex64)),
    "relu: X must have one of the dtypes": lambda: ops.relu(X.long()),
    "fill_constant: cannot take a tensor on the device meta": lambda: ops.fill_constant(
        shape=[1], device="meta"
    ),
    "sgd: the op has no gradient": lambda: (
        ops.sgd(X.clone().requires_grad_(), X, torch.ones(1)).sum().backward()
    ),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors(message):
    with pytest.raises((AttributeError, TypeError, ValueError, NotImplementedError), match=message):
        ERRORS[message]()
