"""A Program as a torch.nn.Module."""

import copy
import os
import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import paddle_lite_ops as plo
from harness import ROOT
from paddle_lite_ops.torch import ProgramModule

EXAMPLE = ROOT / "docs/examples/distributed.py"
RATE = 0.1


def build():
    """A program that trains itself, and a scope with its first values."""
    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        x = plo.layers.conv2d(plo.data("image", [None, 2, None, None]), 4, 3, name="conv")
        x = plo.ops.pool2d(plo.ops.relu(plo.layers.batch_norm(x, name="norm")), ksize=2, strides=2)
        x = plo.ops.pool2d(x, pooling_type="avg", global_pooling=True)
        logits = plo.layers.fc(x, 3, name="fc")
        noise = plo.ops.uniform_random(
            plo.ops.fill_constant(shape=[1], dtype="int64"), shape=[3], seed=5
        )
        logits = plo.ops.elementwise_add(logits, noise, name="logits")
        losses = plo.ops.softmax_with_cross_entropy(logits, plo.data("label", [None], "int64"))
        plo.optimizer.SGD(RATE).minimize(plo.ops.mean(losses, name="loss"))
    plo.Executor().run(startup, scope=scope)
    return main, scope


def batch(device="cpu", size=4):
    return torch.randn(size, 2, 8, 9, device=device), torch.randint(3, [size], device=device)


def train(module, *inputs):
    optimizer = torch.optim.SGD(module.parameters(), RATE)
    optimizer.zero_grad()
    loss = module(*inputs)
    loss.backward()
    optimizer.step()
    return loss.detach()


def assert_holds(scope, module):
    for name, value in module.state_dict().items():
        np.testing.assert_array_equal(scope[name], value.cpu(), name)


@pytest.mark.parametrize("compiled", [False, True])
def test_it_trains_as_the_program_does(torch_device, compiled):
    program, scope = build()
    own, module = copy.copy(scope), ProgramModule(program, "loss", scope).to(torch_device)
    run = (
        torch.compile(module, backend="aot_eager", fullgraph=True, dynamic=True)
        if compiled
        else module
    )
    for size in (4, 6, 5):
        image, label = batch(torch_device, size)
        feed = {"image": image.cpu(), "label": label.cpu()}
        (loss,) = plo.Executor().run(program, feed, ["loss"], own)
        np.testing.assert_allclose(train(run, image, label).cpu(), loss, rtol=1e-5)
    assert [name for name, _ in module.named_parameters()] == [v.name for v in program.parameters()]
    assert len(module.state_dict()) == len(program.parameters()) + 2
    for name, value in module.state_dict().items():
        np.testing.assert_allclose(value.cpu(), own[name], atol=1e-5, err_msg=name)
    assert_holds(scope, module)


def test_evaluation_uses_the_running_statistics(torch_device):
    program, scope = build()
    module, image = (
        ProgramModule(program, ["logits"], scope).to(torch_device),
        batch(torch_device)[0],
    )
    module(image)
    before, snapshot = copy.deepcopy(module.state_dict()), copy.copy(scope)
    with torch.inference_mode():
        logits = module.eval()(image=image)
    (expected,) = plo.Executor().run(
        program.clone(for_test=True), {"image": image.cpu()}, ["logits"], snapshot
    )
    np.testing.assert_allclose(logits.cpu(), expected, atol=1e-5)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_changes_on_either_side_reach_the_other(torch_device):
    program, scope = build()
    module, inputs = ProgramModule(program, "loss", scope).to(torch_device), batch(torch_device)
    weight = module.fc.bias
    scope["fc.bias"] = np.float32([1, 2, 3])
    assert module.state_dict()["fc.bias"].tolist() == [1, 2, 3]
    for _ in range(2):
        # On the CPU, whichever device the module is on.
        feed = {"image": inputs[0].cpu(), "label": inputs[1].cpu()}
        plo.Executor().run(program, feed, scope=scope)
        stepped = scope["fc.bias"]
        module(*inputs)
        np.testing.assert_array_equal(weight.detach().cpu(), stepped)
        train(module, *inputs)
        np.testing.assert_array_equal(scope["fc.bias"], weight.detach().cpu())
    for assign in (False, True):
        state = {name: torch.rand_like(value) for name, value in module.state_dict().items()}
        module.load_state_dict(state, assign=assign)
        np.testing.assert_array_equal(scope["fc.bias"], state["fc.bias"].cpu())


def test_two_modules_on_one_scope_share(torch_device):
    program, scope = build()
    trained, other = (
        ProgramModule(program, name, scope).to(torch_device) for name in ("loss", "logits")
    )
    for _ in range(2):
        train(trained, *batch(torch_device))
        torch.testing.assert_close(other.state_dict(), trained.state_dict(), rtol=0, atol=0)
    assert other.fc.bias.any()


def test_a_copy_is_independent_of_the_scope():
    program, scope = build()
    module, inputs = ProgramModule(program, "loss", scope), batch()
    for clone in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        torch.testing.assert_close(
            train(clone.double(), inputs[0].double(), inputs[1]).float(),
            copy.deepcopy(module)(*inputs),
        )
        assert not scope["fc.bias"].any()


def test_a_loaded_program_brings_its_outputs(tmp_path):
    program, scope = build()
    plo.save(program.clone(for_test=True), tmp_path / "model", ["logits", "loss"], scope)
    loaded, inputs = plo.Scope(), batch()
    module = ProgramModule(plo.load(tmp_path / "model", loaded), scope=loaded)
    torch.testing.assert_close(
        module(*inputs), ProgramModule(program, ["logits", "loss"], scope).eval()(*inputs)
    )


def test_an_imported_onnx_model(tmp_path):
    pytest.importorskip("onnxscript")
    layers = [torch.nn.Conv2d(2, 4, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(2), torch.nn.Flatten()]
    model, image, scope = torch.nn.Sequential(*layers).eval(), batch()[0], plo.Scope()
    torch.onnx.export(model, (image,), tmp_path / "model.onnx", dynamo=True, verbose=False)
    module = ProgramModule(plo.onnx.load(tmp_path / "model.onnx", scope), scope=scope)
    torch.testing.assert_close(module(image), model(image))


def test_autocast(torch_device):
    program, scope = build()
    module, inputs = ProgramModule(program, "loss", scope).to(torch_device), batch(torch_device)
    exact = copy.deepcopy(module)
    with torch.autocast(torch_device, torch.bfloat16):
        loss = module(*inputs)
    loss.backward()
    assert 0 < abs(loss.item() - exact(*inputs).item()) < 0.03
    assert {parameter.grad.dtype for parameter in module.parameters()} == {torch.float32}


@pytest.mark.gpu
def test_a_step_is_captured_in_a_cuda_graph():
    program, scope = build()
    module, inputs = ProgramModule(program, "loss", scope).cuda(), batch("cuda")
    eager, stream, graph = copy.deepcopy(module), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        train(module, *inputs)
    with torch.cuda.graph(graph, stream=stream):
        train(module, *inputs)
    graph.replay()
    for _ in range(2):
        train(eager, *inputs)
    torch.testing.assert_close(module.state_dict(), eager.state_dict())


def test_stop_gradient_and_awkward_names(program):
    scope, names = plo.Scope(), ["training", "a", "a.b", ".c", "/layer/0:w"]
    with plo.program_guard(program, startup := plo.Program()):
        terms = [plo.create_parameter([1], name=name, initializer=2) for name in names]
        terms[0].stop_gradient, terms[1] = True, plo.ops.scale(terms[1])
        terms[1].stop_gradient = True
        total = plo.ops.sum(terms)
    plo.Executor().run(startup, scope=scope)
    module = ProgramModule(program, total, scope)
    train(module)
    assert [scope[name].item() for name in names] == pytest.approx([2, 2, 1.9, 1.9, 1.9])
    assert list(module.state_dict()) == ["training_", "a", "/layer/0:w", "a_.b", "_.c"]


def test_errors():
    program, scope = build()
    module, (image, label) = ProgramModule(program, "loss", scope), batch()
    with plo.program_guard(program):
        (gradient,) = plo.gradients(plo.ops.relu(program.var("image")), program.var("image"))
    for message, call in {
        "program must be a Program, got str": lambda: ProgramModule("model"),
        "give a fetch_list": lambda: ProgramModule(program, scope=scope),
        "has no variable 'los'; did you mean 'loss'": lambda: ProgramModule(program, "los", scope),
        "must come from the forward ops": lambda: ProgramModule(program, gradient, scope),
        "no value for 'conv.weight'": lambda: ProgramModule(program, "loss", plo.Scope()),
        r"takes the inputs \['image', 'label'\], got 1": lambda: module(image),
        r"'image' must have the shape \[-1, 2, -1, -1\]": lambda: module(image[0], label),
        "'label' must be a tensor, got list": lambda: module(image, label=[1]),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    scope["fc.bias"] = np.zeros(4, "float32")
    for call in (lambda: module(image, label), lambda: ProgramModule(program, "loss", scope)):
        with pytest.raises(ValueError, match=r"the scope's 'fc.bias' must have the shape \[3\]"):
            call()


def test_two_ranks_reach_the_weights_of_one_process(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*torchrun, *loopback, EXAMPLE, "--steps=20", "--output", tmp_path],
        capture_output=True,
        text=True,
        timeout=300,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
    )
    assert result.returncode == 0, result.stderr
    assert "processes: 2" in result.stdout
    distributed = plo.Scope()
    saved = plo.load(tmp_path / "digits-distributed.safetensors", distributed)

    # The program's own optimizer, on the joined batches.
    example, scope = runpy.run_path(str(EXAMPLE)), plo.Scope()
    program, startup = example["build"]()
    with plo.program_guard(program, startup):
        plo.optimizer.Momentum(example["RATE"], momentum=0.9).minimize(program.var("loss"))
    plo.Executor().run(startup, scope=scope)
    first = copy.copy(scope)
    for image, label in example["batches"](20):
        plo.Executor().run(program, {"image": image, "label": label}, scope=scope)
    for name in (parameter.name for parameter in saved.parameters()):
        assert np.abs(scope[name] - first[name]).max() > 1e-2
        np.testing.assert_allclose(distributed[name], scope[name], atol=2e-6, err_msg=name)
