"""accelerate and patch."""

import copy
import pickle
import subprocess
import sys
import threading
import warnings
import weakref
from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as theirs
from torch.utils.checkpoint import checkpoint

from harness import kernels_run
from paddle_lite_ops.torch import accelerate, patch

MODULES = {
    "MaxPool": (3, 2, 1, 2, True, True),
    "AvgPool": (3, 2, 1, True, False),
    "LPPool": (2, 3, 2, True),
    "AdaptiveMaxPool": (3, True),
    "AdaptiveAvgPool": (5,),
}


def ops_run(function):
    return [op for op, _ in kernels_run(function)]


def assert_gives(expected, model, x):
    torch.testing.assert_close(model(x), expected)


def small_model():
    return nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.Sequential(nn.MaxPool2d(2), nn.BatchNorm2d(32)),
        nn.Conv2d(32, 32, 5, padding=2, groups=32),
        nn.AvgPool2d(2, divisor_override=3),
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("family", MODULES)
def test_each_pooling_module(torch_device, family, rank):
    module = getattr(nn, f"{family}{rank}d")(*MODULES[family])
    x = torch.randn(2, 3, *[8] * rank, device=torch_device)
    expected = module(x)
    assert accelerate(module, strict=True) is module
    assert len(ops_run(lambda: torch.testing.assert_close(module(x), expected))) == 1


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_each_unpooling_module(torch_device, rank):
    x = torch.randn(2, 3, *[7] * rank, device=torch_device)
    pooled = getattr(nn, f"MaxPool{rank}d")(2, return_indices=True)(x)
    module = getattr(nn, f"MaxUnpool{rank}d")(2)
    expected = module(*pooled, output_size=x.shape)
    accelerate(module, strict=True)
    assert len(ops_run(lambda: torch.testing.assert_close(module(*pooled, x.shape), expected))) == 1


@pytest.mark.parametrize("padding_mode", ["zeros", "reflect"])
@pytest.mark.parametrize("rank", [2, 3])
def test_large_depthwise_convolutions_are_ours(torch_device, rank, padding_mode):
    options = {"padding": "same", "groups": 32, "padding_mode": padding_mode}
    module = getattr(nn, f"Conv{rank}d")(32, 32, 5, **options, device=torch_device)
    x = torch.randn(
        64 if torch_device == "cuda" else 2, 32, *[(64, 16)[rank - 2]] * rank, device=torch_device
    )
    expected = copy.deepcopy(module).double()(x.double()).float()
    accelerate(module, strict=True)
    ran = ops_run(lambda: torch.testing.assert_close(module(x), expected))
    assert ran == ["pad"] * (padding_mode != "zeros") + [f"conv{rank}d"]


def test_other_convolutions_stay_pytorchs():
    convolutions = [nn.Conv2d(8, 8, 3), nn.Conv2d(8, 16, 3, groups=8), nn.Conv2d(8, 8, 3, groups=4)]
    declined = [nn.Conv2d(8, 8, 5, stride=4, groups=8), nn.Conv2d(8, 8, 5, groups=8).double()]
    x = torch.randn(2, 8, 64, 64)
    for conv in convolutions + declined:
        with patch(strict=True):
            assert ops_run(lambda conv=conv: conv(x.to(conv.weight.dtype))) == []
        accelerate(conv, strict=True)
        assert ops_run(lambda conv=conv: conv(x.to(conv.weight.dtype))) == []


def test_modules_keep_their_identity_hooks_and_state():
    model, seen = small_model(), []
    pool, state = model[1][0], copy.deepcopy(model.state_dict())
    parameters = list(model.parameters())
    hook = pool.register_forward_hook(lambda module, args, out: seen.append("forward"))
    pool.register_full_backward_hook(lambda module, *grads: seen.append("backward"))
    assert accelerate(accelerate(model)) is model
    model(torch.randn(2, 3, 10, 10)).sum().backward()
    hook.remove()
    model(torch.randn(2, 3, 10, 10))
    assert seen == ["forward", "backward"]
    assert model[1][0] is pool and type(pool) is nn.MaxPool2d
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == list(state)
    model.load_state_dict(state)


def test_a_subclass_keeps_its_own_code():
    class Doubled(nn.MaxPool2d):
        def forward(self, x):
            return 2 * super().forward(x)

    module, x = accelerate(Doubled(2)), torch.ones(1, 1, 2, 2)
    assert ops_run(lambda: module(x)) == ["pool2d"]
    assert module(x).item() == 2
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, got list"):
        accelerate([])


def test_copies_stay_accelerated(tmp_path):
    model, x = accelerate(small_model().eval(), strict=True), torch.randn(2, 3, 10, 10)
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert (
            ops_run(lambda clone=clone: torch.testing.assert_close(clone(x), model(x))).count(
                "pool2d"
            )
            == 4
        )
        with pytest.raises(NotImplementedError, match="strict"):
            clone[1][0](x.to("meta"))
    torch.save((model, x, model(x)), tmp_path / "model.pt")
    code = """
import sys, torch
model, x, y = torch.load(sys.argv[1], weights_only=False)
out = model(x)
assert out.equal(y) and "AvgPoolBackward" in out.grad_fn.name()
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.pt"], check=True, timeout=120)


def test_a_shallow_copy_uses_its_own_weights_and_attributes():
    """DataParallel's replicas are such copies."""
    conv, pool = accelerate(nn.Conv2d(4, 4, 5, groups=4, bias=False)), accelerate(nn.MaxPool2d(2))
    x = torch.randn(1, 4, 8, 32)
    replica = conv._replicate_for_data_parallel()
    replica.weight, replica.bias = 2 * conv.weight, None
    expected = 2 * conv(x)
    assert ops_run(lambda: torch.testing.assert_close(replica(x), expected)) == ["conv2d"]
    for clone in (copy.copy(pool), pool._replicate_for_data_parallel()):
        clone.kernel_size, expected = 3, theirs.max_pool2d(x, 3, 2)
        assert ops_run(partial(assert_gives, expected, clone, x)) == ["pool2d"]


@pytest.mark.gpu
def test_replicas_run_on_threads_of_their_own():
    model, x = small_model().cuda().eval(), torch.randn(2, 3, 10, 10, device="cuda")
    expected = model(x)
    (replica,) = nn.parallel.replicate(accelerate(model, strict=True), [0])
    for out in nn.parallel.parallel_apply([replica] * 2, [x] * 2, devices=[0, 0]):
        assert "AvgPoolBackward" in out.grad_fn.name()
        torch.testing.assert_close(out, expected)


def test_other_models_stay_pytorchs():
    accelerate(small_model())
    assert ops_run(lambda: small_model()(torch.randn(2, 3, 10, 64))) == []


def test_a_model_is_freed_without_the_garbage_collector():
    reference = weakref.ref(accelerate(nn.Conv2d(4, 4, 3, groups=4)))
    assert reference() is None


def test_fx_traces_an_accelerated_model():
    model, x = accelerate(small_model().eval()), torch.randn(2, 3, 10, 10)
    traced, expected = torch.fx.symbolic_trace(model), model(x)
    assert ops_run(lambda: torch.testing.assert_close(traced(x), expected)).count("pool2d") == 2


class Tagged(torch.Tensor):
    """Carries a tag from its inputs to its results, as MONAI's MetaTensor does its metadata."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        results = super().__torch_function__(function, types, args, kwargs or {})
        tag = next((arg.__dict__.get("tag") for arg in args if isinstance(arg, Tagged)), None)
        for result in results if isinstance(results, tuple) else [results]:
            if isinstance(result, Tagged):
                result.tag = tag
        return results


def test_tensor_subclasses_are_served(torch_device):
    plain = torch.randn(2, 3, 8, 8, device=torch_device, requires_grad=True)
    x = plain.as_subclass(Tagged)
    x.tag = "scan"
    pool, unpool = (
        accelerate(m, strict=True)
        for m in (nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2))
    )
    results = []
    assert ops_run(lambda: results.append(unpool(*pool(x)))) == ["max_pool2d_with_index", "unpool"]
    assert (type(results[0]), results[0].tag) == (Tagged, "scan")
    expected = theirs.max_unpool2d(*theirs.max_pool2d_with_indices(plain, 2), 2)
    grads = [torch.autograd.grad(y.square().sum(), plain)[0] for y in (results[0], expected)]
    assert torch.equal(*grads)


def doubling(function, args, kwargs):
    """Knows functions by their identity, as the handlers of quantized or sharded weights do."""
    result = function(*args, **(kwargs or {}))
    known = function is theirs.conv2d or function is theirs.max_pool2d
    return 2 * result if known else result


class DoublingTensor(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            return doubling(function, args, kwargs)


class DoublingMode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return doubling(function, args, kwargs)


@pytest.mark.parametrize("kind", ["conv2d", "pool2d"])
def test_subclasses_and_modes_are_shown_pytorchs_function(kind):
    model = nn.Conv2d(4, 4, 5, groups=4) if kind == "conv2d" else nn.MaxPool2d(2)
    x = torch.randn(1, 4, 8, 32)
    subclassed, expected = x.as_subclass(DoublingTensor), 2 * model(x)
    assert_gives(expected, model, subclassed)
    accelerate(model, strict=True)
    assert ops_run(lambda: assert_gives(expected, model, subclassed)) == [kind]
    with torch.device("cpu"), DoublingMode():
        assert ops_run(lambda: assert_gives(expected, model, x)) == [kind]
        assert ops_run(lambda: assert_gives(2 * expected, model, subclassed)) == [kind]


def test_subclasses_are_served_under_patch():
    x, weight = torch.randn(1, 4, 8, 32).as_subclass(Tagged), torch.randn(4, 1, 3, 3)

    def function(x):
        return theirs.max_pool2d(theirs.conv2d(x, weight, groups=4), 2)

    expected = function(x)
    with patch(strict=True), torch.device("cpu"):
        assert ops_run(lambda: assert_gives(expected, function, x)) == ["conv2d", "pool2d"]


@pytest.mark.parametrize("shape", [(1, 2, 2, 2), (4, 4), (1, 1, 1, 4, 4)])
def test_a_bad_input_gets_pytorchs_own_error(torch_device, shape):
    errors = []
    for model in (nn.MaxPool2d(3), accelerate(nn.MaxPool2d(3))):
        with pytest.raises(RuntimeError) as caught:
            model(torch.ones(shape, device=torch_device))
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_arguments_that_only_pytorch_takes():
    x, model = torch.ones(1, 2, 0, 4), accelerate(nn.AdaptiveAvgPool2d(1))
    with pytest.warns(UserWarning, match="these arguments"):
        assert model(x).isnan().all()


@pytest.mark.gpu
def test_an_error_from_an_earlier_call_is_not_taken_for_bad_arguments():
    x = torch.ones(1, 1, 2, 2, device="cuda")
    accelerate(nn.MaxUnpool2d(2))(x, torch.full_like(x, 64, dtype=torch.int64)).cpu()
    with pytest.raises(ValueError, match="got 64 in an earlier call"):
        accelerate(nn.MaxPool2d(2))(x)


def quantized():
    return torch.quantize_per_tensor(torch.rand(1, 2, 4, 4), 0.1, 0, torch.quint8)


def two_tensors():
    from torch.testing._internal.two_tensor import TwoTensor

    return TwoTensor(torch.rand(1, 2, 4, 4), torch.rand(1, 2, 4, 4))


REFUSED = {
    "on the device meta": lambda: torch.empty(1, 2, 4, 4, device="meta"),
    "a quantized tensor": quantized,
    "a tensor of torch.int16": lambda: torch.ones(1, 2, 4, 4, dtype=torch.int16),
    "the layout torch._mkldnn": lambda: torch.rand(1, 2, 4, 4).to_mkldnn(),
    "a TwoTensor": two_tensors,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_we_cannot_take_goes_to_pytorch_with_one_warning(reason):
    x, model = REFUSED[reason](), nn.Sequential(nn.MaxPool2d(2), nn.MaxPool2d(1))
    expected = model(x)

    def warnings_of_two_calls():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert [repr(model(x)) for _ in range(2)] == [repr(expected)] * 2
        return [
            (reason in str(w.message), w.filename)
            for w in caught
            if "paddle_lite_ops" in str(w.message)
        ]

    with patch():
        assert warnings_of_two_calls() == [(True, __file__)]
    with patch(strict=True), pytest.raises(NotImplementedError, match=reason):
        model(x)
    accelerate(model)
    assert warnings_of_two_calls() == [(True, __file__)]
    with pytest.raises(NotImplementedError, match=reason):
        accelerate(model, strict=True)(x)


def test_transforms_and_jit_tracing_go_to_pytorch():
    model, x = accelerate(nn.MaxPool2d(2)), torch.randn(3, 2, 4, 4)
    with pytest.warns(UserWarning, match=r"torch\.func"):
        grads = torch.func.vmap(torch.func.grad(lambda x: model(x).sum()))(x)
    torch.testing.assert_close(grads, torch.func.grad(lambda x: theirs.max_pool2d(x, 2).sum())(x))
    with torch.autograd.forward_ad.dual_level():
        out = model(torch.autograd.forward_ad.make_dual(x, x))
        torch.testing.assert_close(*torch.autograd.forward_ad.unpack_dual(out))
    if hasattr(torch.jit, "trace"):
        with pytest.warns(UserWarning, match="traced for TorchScript"):
            assert "aten::max_pool2d" in str(torch.jit.trace(model, x).graph)


def test_an_accelerated_model_exports_to_onnx():
    pytest.importorskip("onnxscript")
    model = accelerate(nn.Sequential(nn.MaxPool2d(2)).eval())
    with pytest.warns(UserWarning, match="ONNX"):
        exported = torch.onnx.export(model, (torch.randn(1, 2, 4, 4),), dynamo=True, verbose=False)
    assert [node.op_type for node in exported.model.graph] == ["MaxPool"]


def test_patch_serves_calls_and_ends_cleanly():
    x, before = torch.randn(1, 2, 4, 4), dict(vars(theirs))
    with pytest.raises(KeyError), patch():
        with patch(strict=True):
            assert ops_run(lambda: nn.AdaptiveAvgPool2d(1)(x)) == ["pool2d"]
        assert ops_run(lambda: theirs.max_pool2d(x, 2)) == ["pool2d"]
        raise KeyError
    assert dict(vars(theirs)) == before


def test_blocks_on_two_threads_may_end_in_any_order():
    original, entered, may_end = theirs.max_pool2d, threading.Event(), threading.Event()

    def hold():
        with patch():
            entered.set()
            may_end.wait(60)

    thread = threading.Thread(target=hold)
    with patch():
        thread.start()
        entered.wait(60)
    assert ops_run(lambda: theirs.max_pool2d(torch.ones(1, 2, 2), 2)) == ["pool2d"]
    may_end.set()
    thread.join()
    assert theirs.max_pool2d is original


def test_checkpointing_recomputes_under_patch(torch_device):
    x = torch.randn(2, 3, 8, 8, device=torch_device, requires_grad=True)

    def gradient():
        out = checkpoint(lambda x: theirs.max_pool2d(x.sin(), 2), x, use_reentrant=False)
        return torch.autograd.grad(out.sum(), x)

    with patch(strict=True):
        actual = gradient()
    torch.testing.assert_close(actual, gradient())


def test_inception_pools_by_functions():
    models = pytest.importorskip("torchvision.models")
    block, x = models.inception.InceptionB(8).eval(), torch.randn(1, 8, 9, 9)
    expected = block(x)
    with patch(strict=True):
        assert ops_run(lambda: torch.testing.assert_close(block(x), expected)) == ["pool2d"]


def test_googlenet_has_the_same_loss_and_gradients():
    models = pytest.importorskip("torchvision.models")
    model = models.googlenet(aux_logits=False, init_weights=False, dropout=0)
    x, results = torch.randn(2, 3, 64, 64), []
    for each in (model.double(), accelerate(copy.deepcopy(model), strict=True)):
        loss = theirs.cross_entropy(each(x.double()), torch.tensor([1, 2]))
        results.append((loss, *torch.autograd.grad(loss, list(each.parameters()))))
    torch.testing.assert_close(*results)
