"""Memory that PyTorch and a scope or an op have in common, and tensors that have none."""

import copy

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import prune
from torch.testing._internal.two_tensor import TwoTensor

import networks
import paddle_lite_ops as plo
from paddle_lite_ops import _core
from paddle_lite_ops.torch import ProgramModule, _memory

STALE = "modified by an inplace operation"
FEED = {"x": np.ones((1, 2))}


def linear(place=None):
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        y = plo.layers.fc(plo.data("x", [1, 2]), 1, bias=False, initializer=1, name="fc")
        plo.optimizer.SGD(1).minimize(plo.ops.mean(y))
    return main, y, networks.started(place, startup)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_backward_refuses_a_weight_that_an_executor_has_updated(place, moved, frozen):
    main, y, scope = linear(None if moved else place)
    device = "cuda" if isinstance(place, plo.CUDAPlace) else "cpu"
    x = torch.ones(1, 2, device=device, requires_grad=True)
    module = ProgramModule(main, y, scope).requires_grad_(not frozen)
    out = (module.double().float().to(device) if moved else module)(x)
    del module
    plo.Executor(place).run(main.clone(for_test=True), FEED, y, scope)
    out.sum().backward(retain_graph=True)
    assert x.grad.tolist() == [[1, 1]]
    plo.Executor(place).run(main, FEED, [], scope)
    with pytest.raises(RuntimeError, match=STALE):
        out.sum().backward()


def test_backward_refuses_a_weight_that_another_module_or_the_scope_has_changed():
    main, y, scope = linear()
    first, second = (ProgramModule(main, y, scope) for _ in range(2))
    x = torch.ones(1, 2, requires_grad=True)
    out = first(x)
    with torch.no_grad():
        second.fc.weight += 1
    with pytest.raises(RuntimeError, match=STALE):
        out.sum().backward()
    out = first(x)
    scope["fc.weight"] = np.zeros((2, 1), "float32")
    assert first(x).item() == 0
    with pytest.raises(RuntimeError, match=STALE):
        out.sum().backward()


def test_the_scope_follows_a_storage_that_is_freed_and_filled_again():
    main, y, scope = linear()
    module = ProgramModule(main, y, scope).double().float()
    storage = module.fc.weight.untyped_storage()
    storage.resize_(0)
    for use in (lambda: scope["fc.weight"], lambda: plo.Executor().run(main, FEED, [], scope)):
        with pytest.raises(ValueError, match=r"'fc\.weight', which a ProgramModule shares, must"):
            use()
    storage.resize_(1 << 20)
    module.fc.weight.data.fill_(5)
    plo.Executor().run(main, FEED, [], scope)
    assert module(torch.ones(1, 2)).item() == scope["fc.weight"].sum() == 8


@pytest.mark.parametrize("how", ["parameter", "data"])
def test_the_scope_follows_a_parameter_that_is_replaced(how):
    main, y, scope = linear()
    module, x = ProgramModule(main, y, scope), torch.ones(1, 2, requires_grad=True)
    if how == "parameter":
        module.fc.weight = torch.nn.Parameter(torch.full([2, 1], 5.0))
    else:
        module.fc.weight.data = torch.full([2, 1], 5.0)
    assert scope["fc.weight"].sum() == 10
    out = module(x)
    plo.Executor().run(main, FEED, [], scope)
    assert module(x).item() == 8
    with pytest.raises(RuntimeError, match=STALE):
        out.sum().backward()


@pytest.mark.parametrize("how", ["set", "startup"])
def test_every_use_of_a_module_has_the_value_that_the_scope_was_given(how):
    main, y, scope = linear()
    module, x = ProgramModule(main, y, scope), torch.ones(1, 2)
    compiled = torch.compile(module, backend="aot_eager")
    plo.Executor().run(main, FEED, [], scope)
    assert compiled(x).item() == 0
    if how == "set":
        scope["fc.weight"] = np.ones((2, 1))
    else:
        plo.Executor().run(main._startup, scope=scope)
    assert compiled(x).item() == copy.deepcopy(module)(x).item() == 2
    module.fc.load_state_dict({"weight": torch.full((2, 1), 5.0)})
    assert module(x).item() == scope["fc.weight"].sum() == 10


def test_a_pruned_weight_is_masked_anew_at_each_call():
    main, y, scope = linear()
    module, x = ProgramModule(main, y, scope), torch.ones(1, 2)
    prune.custom_from_mask(module.fc, "weight", torch.tensor([[1.0], [0]]))
    optimizer = torch.optim.SGD(module.parameters(), 1)
    for expected in (1, 0, -1):
        optimizer.zero_grad()
        (out := module(x)).backward()
        optimizer.step()
        assert out.item() == expected


def test_borrowed_parameters_stay_out_of_the_scope():
    main, y, scope = linear()
    module, other = ProgramModule(main, y, scope), torch.nn.Parameter(torch.zeros(2, 1))
    assert torch.func.functional_call(module, {"fc.weight": other}, torch.ones(1, 2)).item() == 0
    copy.deepcopy(module).fc.weight = other
    assert scope["fc.weight"].sum() == 2


def test_runs_leave_a_channels_last_weight_shared(place):
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        x = plo.data("x", [1, 2, 2, 2])
        y = plo.layers.conv2d(x, 2, 2, bias=False, initializer=0, name="conv")
        plo.optimizer.SGD(2).minimize(plo.ops.mean(y))
    scope, feed = networks.started(place, startup), {"x": np.arange(8).reshape(1, 2, 2, 2)}
    weight = ProgramModule(main, y, scope).to(memory_format=torch.channels_last).conv.weight
    plo.Executor(place).run(main.clone(for_test=True), feed, y, scope)
    with torch.no_grad():
        weight += 1
    plo.Executor(place).run(main, feed, [], scope)
    for values in (scope["conv.weight"], weight):
        assert values.tolist() == [(1 - feed["x"][0]).tolist()] * 2


def resized(size, start=0):
    whole = torch.ones(2, 512)
    view = whole[start:]
    whole.untyped_storage().resize_(size)
    return view


HOLLOW = {
    "fake": lambda: FakeTensorMode().from_tensor(torch.ones(1024)),
    "functional": lambda: torch._to_functional_tensor(torch.ones(1024)),
    "wrapper": lambda: TwoTensor(torch.ones(1024), torch.ones(1024)),
    "zeros": lambda: torch._efficientzerotensor(1024),
    "meta": lambda: torch.ones(1024, device="meta"),
    "sparse": lambda: torch.ones(1024).to_sparse(),
    "freed": lambda: resized(0),
    "view into freed": lambda: resized(0, 1),
    "cut short": lambda: resized(4092),
}


@pytest.mark.parametrize("kind", HOLLOW)
def test_a_tensor_without_memory_is_refused(kind, program):
    tensor, y = HOLLOW[kind](), plo.ops.relu(plo.data("x", [None] * 2))
    uses = {
        "relu: X": lambda: plo.ops.relu(tensor),
        "the feed 'x'": lambda: plo.Executor().run(program, {"x": tensor}, y),
        "the scope's 'w'": lambda: plo.Scope().update(w=tensor),
    }
    for label, use in uses.items():
        with pytest.raises((TypeError, ValueError), match=f"{label} must "):
            use()


def test_a_tensor_under_vmap_is_refused():
    with pytest.raises(TypeError, match="must have memory of its own"):
        torch.vmap(plo.ops.relu)(torch.ones(2, 3))


def test_results_are_allocated_on_the_inputs_gpu_whichever_is_pytorchs_current_one():
    """The device calls are stand-ins, so this needs no second GPU."""
    current = [0]

    def switch(index):
        previous, current[0] = current[0], index
        return previous

    def allocate(sizes, _strides, _dtype):
        if sizes[0] > 8:
            raise torch.OutOfMemoryError
        return f"cuda:{current[0]}"

    exchange = torch.Tensor.__dlpack_c_exchange_api__
    library = _core.TorchLibrary(exchange, _memory.DTYPES, None, allocate, switch, switch)
    assert (library.make(0, 1), library.make(0, 0), current) == ("cuda:1", "cuda:0", [0])
    with pytest.raises(torch.OutOfMemoryError):
        library.make(9, 1)
    assert current == [0]
