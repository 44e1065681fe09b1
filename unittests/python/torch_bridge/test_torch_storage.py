"""Tensors without memory of their own, given to paddle_lite_ops.torch."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as theirs
from torch.testing._internal.two_tensor import TwoTensor

from paddle_lite_ops.torch import accelerate, ops, patch
from paddle_lite_ops.torch import functional as ours

pytestmark = pytest.mark.filterwarnings("ignore:paddle_lite_ops")

SHAPE = 2, 2, 4, 32
MISSING = "must have memory for its elements"


def shrink(tensor, size=0):
    tensor.untyped_storage().resize_(size)
    return tensor


def weight(x):
    return torch.ones(2, 1, 3, 3, device=x.device)


def indices(x):
    return torch.arange(128, device=x.device).view(4, 32).repeat(2, 2, 1, 1)


def patched(x):
    with patch():
        return theirs.avg_pool2d(x, 2)


CALLS = {
    "max": lambda library, x: library.max_pool2d(x, 2),
    "max with indices": lambda library, x: library.max_pool2d_with_indices(x, 2)[0],
    "average": lambda library, x: library.avg_pool3d(x, 2),
    "adaptive": lambda library, x: library.adaptive_avg_pool2d(x, 2),
    "norm": lambda library, x: library.lp_pool2d(x, 2, 2),
    "unpool": lambda library, x: library.max_unpool2d(x, indices(x), 2),
    "conv": lambda library, x: library.conv2d(x, weight(x), groups=2),
    "ops": lambda library, x: (ops if library is ours else torch).relu(x),
    "module": lambda library, x: (accelerate if library is ours else nn.Sequential)(
        nn.MaxPool2d(2)
    )(x),
    "patch": lambda library, x: patched(x) if library is ours else theirs.avg_pool2d(x, 2),
}
SHORT = {
    "freed": shrink,
    "one element short": lambda x: shrink(x, x.nbytes - 4),
    "a view into a freed storage": lambda x: shrink(torch.cat([x, x])[2:]),
    "a view beyond the end": lambda x: shrink(torch.cat([x, x])[2:], x.nbytes),
    "strided": lambda x: shrink(torch.cat([x, x], 3)[..., ::2], x.nbytes),
    "channels-last": lambda x: shrink(x.contiguous(memory_format=torch.channels_last), 64),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_storage_that_is_too_small_is_an_error(torch_device, call):
    for form in SHORT.values():
        for learns in (False, True):
            x = form(torch.ones(SHAPE, device=torch_device)).requires_grad_(learns)
            with pytest.raises(ValueError, match=MISSING):
                CALLS[call](ours, x)


def test_the_error_names_the_argument_and_the_sizes():
    x = torch.ones(SHAPE)
    with pytest.raises(ValueError, match=f"conv2d: weight {MISSING}, 72 bytes.* is empty"):
        ours.conv2d(x, shrink(weight(x)), groups=2)
    with pytest.raises(ValueError, match=f"max_unpool2d: indices {MISSING}.* has 8"):
        ours.max_unpool2d(x, shrink(indices(x), 8), 2)
    conv = accelerate(nn.Conv2d(2, 2, 5, padding=2, groups=2))
    shrink(conv.bias)
    with pytest.raises(ValueError, match=f"conv2d: bias {MISSING}"):
        conv(x)


@pytest.mark.parametrize("call", CALLS)
def test_a_storage_that_is_just_large_enough(call):
    """Its last element ends the storage, and its strides would span more."""
    x = torch.rand(2, 2, 4, 64)[..., ::2]
    shrink(x, x.untyped_storage().nbytes() - 4)
    for form in (x, torch.ones(1).expand(SHAPE)):
        torch.testing.assert_close(CALLS[call](ours, form), CALLS[call](theirs, form))


@pytest.mark.parametrize("call", ["max", "adaptive", "conv", "ops"])
def test_a_traced_graph_meets_the_same_check(call):
    x = torch.ones(SHAPE)
    graph = make_fx(lambda x: CALLS[call](ours, x))(x)
    with pytest.raises(ValueError, match=MISSING):
        graph(SHORT["a view beyond the end"](x))


@pytest.mark.parametrize("call", ["max", "unpool", "conv", "ops"])
def test_a_saved_tensor_that_was_freed_is_an_error(torch_device, call):
    def unpack(tensor):
        return shrink(torch.stack([tensor, tensor])[1])

    x = torch.ones(SHAPE, device=torch_device, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(torch.detach, unpack):
        out = CALLS[call](ours, x)
    with pytest.raises(ValueError, match=f"saved for backward {MISSING}"):
        out.sum().backward()


@pytest.mark.parametrize("call", ["max", "adaptive", "unpool", "conv", "ops"])
def test_a_gradient_that_was_freed_is_an_error(torch_device, call):
    out = CALLS[call](ours, torch.ones(SHAPE, device=torch_device, requires_grad=True))
    with pytest.raises(ValueError, match=f"gradient {MISSING}"):
        out.backward(shrink(torch.stack([out, out]).detach()[1]))


@pytest.mark.parametrize("call", ["max", "adaptive", "conv"])
def test_an_input_that_backward_does_not_read_may_be_freed(torch_device, call):
    x, y = (torch.ones(SHAPE, device=torch_device, requires_grad=True) for _ in range(2))
    out = CALLS[call](ours, x)
    shrink(x)
    expected = torch.autograd.grad(CALLS[call](theirs, y).sum(), y)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x), expected)


def test_a_weight_may_be_freed_between_the_passes(torch_device):
    """As FSDP does."""
    x = torch.rand(SHAPE, device=torch_device, requires_grad=True)
    filter = weight(x).requires_grad_()
    out = ours.conv2d(x, filter, groups=2)
    shrink(shrink(filter), filter.nbytes).data.fill_(1)
    expected = torch.autograd.grad(theirs.conv2d(x, filter, groups=2).sum(), (x, filter))
    torch.testing.assert_close(torch.autograd.grad(out.sum(), (x, filter)), expected)


@pytest.mark.parametrize("call", CALLS)
def test_tensors_that_stand_for_others_give_pytorchs_result(call):
    x = torch.rand(SHAPE)

    def results(library):
        def run(x):
            return CALLS[call](library, x)

        with FakeTensorMode() as mode:
            fake = run(mode.from_tensor(x))
        found = [torch.tensor(fake.shape), run(torch._efficientzerotensor(SHAPE)).clone()]
        if call != "ops":
            found += [
                torch.tensor(run(x.to("meta")).shape),
                torch.func.functionalize(run)(x),
                run(TwoTensor(x, 2 * x)).b,
            ]
        return found

    torch.testing.assert_close(results(ours), results(theirs))


@pytest.mark.parametrize("call", ["max", "adaptive", "conv", "ops"])
def test_gradients_that_stand_for_others(call):
    x = torch.rand(SHAPE, requires_grad=True)
    out, expected = CALLS[call](ours, x), CALLS[call](theirs, x)
    zeros, ones = torch._efficientzerotensor(out.shape), torch.ones_like(out)
    assert not torch.autograd.grad(out, x, zeros, retain_graph=True)[0].any()
    (grad,) = torch.autograd.grad(out, x, TwoTensor(ones, 2 * ones))
    torch.testing.assert_close(grad.b, torch.autograd.grad(expected, x, 2 * ones)[0])


@pytest.mark.parametrize("call", ["max", "conv", "ops"])
def test_a_functional_wrapper_outside_a_transform(call):
    x = torch.rand(SHAPE)
    torch._enable_functionalization(reapply_views=True)
    try:
        out = CALLS[call](ours, torch._to_functional_tensor(x))
    finally:
        torch._disable_functionalization()
    torch.testing.assert_close(torch._from_functional_tensor(out), CALLS[call](theirs, x))


REFUSED = {
    "the device meta": lambda x: x.to("meta"),
    "the layout torch.sparse_coo": lambda x: x.to_sparse(),
    "a TwoTensor": lambda x: TwoTensor(x, x),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_registered_op_refuses_what_only_pytorch_can_serve(reason):
    with pytest.raises(TypeError, match=f"relu: cannot take .*{reason}"):
        ops.relu(REFUSED[reason](torch.ones(SHAPE)))


def test_a_dtensor():
    distributed = pytest.importorskip("torch.distributed.tensor")
    pytest.importorskip("torch.testing._internal.distributed.fake_pg")  # It opens no sockets.
    torch.distributed.init_process_group(
        "fake", rank=0, world_size=1, store=torch.distributed.HashStore()
    )
    try:
        x = torch.rand(SHAPE)
        spread = distributed.DTensor.from_local(x, distributed.init_device_mesh("cpu", (1,)))
        conv = nn.Conv2d(2, 2, 5, padding=2, groups=2)
        expected = conv(x)
        conv = distributed.distribute_module(accelerate(conv), spread.device_mesh)
        torch.testing.assert_close(conv(spread).to_local(), expected)
        with pytest.raises(TypeError, match="relu: cannot take a DTensor"):
            ops.relu(spread)
    finally:
        torch.distributed.destroy_process_group()
