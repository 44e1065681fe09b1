"""What PyTorch's tools do with a model, they do with it after `accelerate`, to the same result."""

import copy
import io
import pickle

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.export import Dim
from torch.fx.experimental.optimization import fuse
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from harness import kernels_run
from paddle_lite_ops.torch import accelerate, functional, patch

pytestmark = pytest.mark.filterwarnings("ignore")
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 1),
        nn.Conv2d(4, 4, 3, padding=1, groups=4),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2),
        nn.AdaptiveAvgPool2d(1),
    ).eval()


def image(width=32):
    return torch.rand(2, 3, 8, width, generator=torch.Generator().manual_seed(1))


OUR_OPS = ["conv2d", "pool2d", "pool2d", "pool2d"]


def ops_run(model, x):
    return [op for op, _ in kernels_run(lambda: model(x))]


def reloaded(value, save, load):
    file = io.BytesIO()
    save(value, file)
    file.seek(0)
    return load(file)


def described(model, x):
    return [type(module) for module in model.modules()], repr(model), list(model.state_dict())


def fused(model, x):
    model = quantization.fuse_modules(model, [["1", "2", "3"]])
    return repr(model), model(x)


def eager_int8(model, x):
    model = quantization.QuantWrapper(model).eval()
    model.qconfig = quantization.get_default_qconfig()
    model = quantization.prepare(model)
    model(x)
    model = quantization.convert(model)
    return [type(module) for module in model.modules()], model(x)


def fx_int8(model, x):
    model = quantize_fx.prepare_fx(model, quantization.get_default_qconfig_mapping(), (x,))
    model(x)
    model = quantize_fx.convert_fx(model)
    return model.code, model(x)


def trained_for_int8(model, x):
    model.qconfig = quantization.get_default_qat_qconfig()
    model = quantization.prepare_qat(model.train())
    return [type(module) for module in model.modules()], model(x)


def folded(model, x):
    model = fuse(model)
    return model.code, model(x)


def fx_pickled(model, x):
    model = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(model)))
    return model.code, model(x)


def fx_of_one_module(model, x):
    graphs = [pickle.loads(pickle.dumps(torch.fx.symbolic_trace(model[at]))) for at in (1, 4)]
    return graphs[1](graphs[0](model[0](x)))


def operators(graph):
    return [node.kind() for node in graph.nodes() if node.kind().startswith("aten::")]


def scripted(model, x):
    model = reloaded(torch.jit.script(model), torch.jit.save, torch.jit.load)
    return operators(model.inlined_graph), [part.code for part in model.children()], model(x)


def traced(model, x):
    model = reloaded(torch.jit.trace(model, x), torch.jit.save, torch.jit.load)
    return operators(model.inlined_graph), model(image(16))


def exported(model, x, strict=False):
    model = model[:4].append(nn.MaxPool2d(3, 1, 1))  # PyTorch 2.11 itself guards on a stride.
    open_sizes = {0: Dim("batch"), 3: Dim("width", min=8, max=512)}
    program = torch.export.export(model, (x,), dynamic_shapes=[open_sizes], strict=strict)
    program = reloaded(program, torch.export.save, torch.export.load)
    targets = [str(node.target) for node in program.graph.nodes if node.op == "call_function"]
    return targets, [program.module()(image(width)) for width in (8, 16, 64)]


def exported_strictly(model, x):
    return exported(model, x, strict=True)


def onnx_of_an_exported_program(model, x):
    pytest.importorskip("onnxscript")
    program = torch.onnx.export(torch.export.export(model, (x,)), verbose=False)
    return [node.op_type for node in program.model.graph]


def onnx_by_torchscript(model, x):
    onnx, file = pytest.importorskip("onnx"), io.BytesIO()
    torch.onnx.export(model, (x,), file, dynamo=False)
    return [node.op_type for node in onnx.load_from_string(file.getvalue()).graph.node]


def counted(model, x):
    counts = []
    for learns in (False, True):
        model[0].requires_grad_(learns)
        with FlopCounterMode(display=False) as counter:
            model(x).sum().backward()
        counts.append({name: sum(of.values()) for name, of in counter.get_flop_counts().items()})
    return counts


def loaded_safely(model, x):
    kinds = list({type(module) for module in model.modules()})
    with torch.serialization.safe_globals(kinds):
        return reloaded(model, torch.save, torch.load)(x)


def transformed(model, x):
    def loss(weights, sample):
        return torch.func.functional_call(model, weights, sample[None]).sum()

    weights = dict(model.named_parameters())
    return (
        torch.func.vmap(torch.func.grad(loss), (None, 0))(weights, x),
        torch.func.jvp(model, (x,), (x,)),
        torch.func.functionalize(model)(x),
    )


def differentiated_twice(model, x):
    (grad,) = torch.autograd.grad(model(x.requires_grad_()).square().sum(), x, create_graph=True)
    return torch.autograd.grad(grad.square().sum(), model[1].weight)


def checkpointed(model, x):
    for reentrant in (False, True):
        checkpoint(model, x.requires_grad_(), use_reentrant=reentrant).sum().backward()
    return x.grad, model[1].weight.grad


def pruned(model, x):
    prune.l1_unstructured(model[1], "weight", 0.5)
    return torch.autograd.grad(model(x).sum(), model[1].weight_orig)


def parametrized(model, x):
    parametrizations.weight_norm(model[1])
    grads = torch.autograd.grad(model(x).sum(), list(model[1].parameters()))
    nn.utils.parametrize.remove_parametrizations(model[1], "weight")
    return grads, type(model[1]), model(x)


def assert_same(actual, expected):
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected


TOOLS = [
    described,
    fused,
    eager_int8,
    fx_int8,
    trained_for_int8,
    folded,
    fx_pickled,
    fx_of_one_module,
    pytest.param(scripted, marks=needs_torchscript),
    pytest.param(traced, marks=needs_torchscript),
    exported,
    exported_strictly,
    onnx_of_an_exported_program,
    onnx_by_torchscript,
    counted,
    loaded_safely,
    transformed,
    differentiated_twice,
    checkpointed,
    pruned,
    parametrized,
]


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.__name__)
def test_a_tool_gives_the_same_result(tool):
    model = accelerate(network())
    assert ops_run(model, image()) == OUR_OPS
    assert_same(tool(model, image()), tool(network(), image()))


@needs_torchscript
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_kind_of_module_is_scripted(rank):
    """But unpooling, which PyTorch cannot script by itself."""
    x = torch.rand(1, 2, *[4] * rank)
    for family, args in [
        ("MaxPool", (2,)),
        ("AvgPool", (2,)),
        ("LPPool", (2, 2)),
        ("AdaptiveMaxPool", (2,)),
        ("AdaptiveAvgPool", (2,)),
        ("Conv", (2, 2, 3, 1, 1, 1, 2, True, "reflect")),
    ]:
        module = getattr(nn, f"{family}{rank}d")(*args)
        expected = module(x)
        torch.testing.assert_close(torch.jit.script(accelerate(module))(x), expected)


def test_changed_models_keep_our_kernels():
    before, after = network(), accelerate(network())
    parametrizations.weight_norm(before[1])
    parametrizations.weight_norm(after[1])
    graph = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(accelerate(network()))))
    for model in (accelerate(before), after, graph, fuse(accelerate(network()))):
        assert ops_run(model, image()) == OUR_OPS


def test_a_graph_that_is_traced_under_patch_is_pytorchs():
    class Calling(nn.Module):
        def forward(self, x, weight):
            return nn.functional.max_pool2d(nn.functional.conv2d(x, weight, groups=3), 2)

    inputs = image(), torch.rand(3, 1, 3, 3)
    with patch(strict=True):
        graph = torch.fx.symbolic_trace(Calling())
        program = torch.export.export(Calling(), inputs)
    assert "paddle_lite_ops" not in graph.code + str(program.graph)
    torch.testing.assert_close(pickle.loads(pickle.dumps(graph))(*inputs), Calling()(*inputs))


def test_compiling_runs_our_kernels_in_one_graph_for_every_width():
    model, counter = accelerate(network(), strict=True), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True)
    for width in (32, 16, 64):
        x = image(width)
        torch._dynamo.mark_dynamic(x, 3, min=8, max=512)
        torch.testing.assert_close(compiled(x), network()(x))
        assert ops_run(compiled, x) == OUR_OPS
    assert counter.frame_count == 1


def test_a_compiled_graph_is_not_shared_with_a_plain_model():
    x = image()
    for at, op in ((1, "conv2d"), (4, "pool2d")):
        plain = network()[at]
        for model, expected in ((plain, []), (accelerate(copy.deepcopy(plain)), [op]), (plain, [])):
            compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
            assert ops_run(compiled, network()[0](x).detach()) == expected


def test_a_transposed_convolution_is_counted():
    counts = []
    for library in (functional, nn.functional):
        with FlopCounterMode(display=False) as counter:
            inputs = image().requires_grad_(), torch.ones(3, 2, 3, 3, requires_grad=True)
            library.conv_transpose2d(*inputs, stride=2).sum().backward()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0
