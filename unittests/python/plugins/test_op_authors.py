"""What a plugin's author meets: inputs without a gradient, state, and the likeliest mistakes."""

import re

import numpy as np
import pytest

import paddle_lite_ops as plo

X, WEIGHT = np.arange(1.0, 7).reshape(2, 3), np.arange(6.0).reshape(2, 3) - 2
DECLARED = ["author__weigh", "author__composed"]


@pytest.fixture(scope="module", autouse=True)
def _ops(library):
    plo.load_op_library(library("mistaken_ops"))


def inputs():
    return [plo.data(name, [None, 3], "float64") for name in ("x", "weight")]


def run(program, fetches, place=None, scope=None):
    feed = {"x": X, "weight": WEIGHT}
    feed = {variable.name: feed[variable.name] for variable in program.inputs}
    return plo.Executor(place or plo.CPUPlace()).run(program, feed, fetches, scope or plo.Scope())


@pytest.mark.parametrize("type", DECLARED)
def test_an_input_declared_without_a_gradient_gets_none(program, place, type):
    x, weight = inputs()
    op = getattr(plo.ops, type)
    x_grad, weight_grad = plo.gradients(op(x, plo.ops.relu(weight)), [x, weight])
    (as_both,) = plo.gradients(op(x, x), [x])
    assert weight_grad is None
    np.testing.assert_equal(run(program, [x_grad, as_both], place), [WEIGHT.clip(0), X])
    assert [slot.without_gradient for slot in plo.op_info(type).inputs] == [False, True]
    assert "Shaped like X. It gets no gradient." in op.__doc__


def test_an_optimizer_leaves_such_an_input_alone():
    with plo.program_guard(plo.Program(), plo.Program()):
        x, weight = (plo.create_parameter([3], "float64", name=name) for name in "xw")
        pairs = plo.optimizer.SGD(1, weight_decay=1).minimize(plo.ops.author__weigh(x, weight))
    assert [parameter.name for parameter, _ in pairs] == ["x"]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("type", DECLARED)
def test_such_an_input_gets_none_in_pytorch(torch_device, type, compiled):
    torch = pytest.importorskip("torch")
    x, weight = (torch.tensor(v, device=torch_device, requires_grad=True) for v in (X, WEIGHT))
    op = getattr(plo.torch.ops, type)
    assert not op(x.detach(), weight).requires_grad

    def function(x, weight):
        return op(x, weight * 2).sum()

    (torch.compile(function, backend="aot_eager") if compiled else function)(x, weight).backward()
    assert (x.grad.tolist(), weight.grad) == ((2 * WEIGHT).tolist(), None)


# New memory is poisoned in these tests, so zeros are never an accident.
def test_a_gradient_that_no_kernel_writes_is_zero(program, place):
    x, weight = inputs()
    gradients = plo.gradients(plo.ops.author__undeclared(x, weight), [x, weight])
    np.testing.assert_equal(run(program, gradients, place), [WEIGHT, 0 * X])
    np.testing.assert_equal(
        tuple(plo.ops.author__undeclared_grad(X, WEIGHT, X)), (X * WEIGHT, 0 * X)
    )


def test_a_gradient_that_no_kernel_writes_is_zero_in_pytorch(torch_device):
    torch = pytest.importorskip("torch")
    x, weight = (torch.tensor(v, device=torch_device, requires_grad=True) for v in (X, WEIGHT))
    for _ in range(3):
        torch.full_like(x, 7)  # Leaves sevens in PyTorch's freed memory.
        plo.torch.ops.author__undeclared(x, weight).sum().backward()
    assert (x.grad.tolist(), weight.grad.tolist()) == ((3 * WEIGHT).tolist(), (0 * X).tolist())


def test_what_a_kernel_leaves_of_any_output_is_zero():
    out, forgotten = plo.ops.author__copy(X, X, mistake="stops_early")
    assert (out.tolist(), forgotten.any()) == ([[1, 0, 0], [0, 0, 0]], False)
    np.testing.assert_equal(plo.ops.author__copy_grad(X, X, None, WEIGHT).x_grad, WEIGHT)


def test_a_plan_that_writes_every_element_is_spared_the_zeros():
    assert plo.ops.author__copy(X, X, mistake="false_promise").forgotten.all()


def test_check_op_tells_a_declared_input_from_a_forgotten_one():
    assert "author__weigh_grad by reference on CPUPlace()" in plo.testing.check_op(
        "author__weigh", [X, WEIGHT]
    )
    with pytest.raises(AssertionError, match=r"the gradient of Weight\[0, 0\].*WithoutGradient"):
        plo.testing.check_op("author__undeclared", [X, WEIGHT])


NO_AXIS = "the op asked for axis 3 of the shape [2, 3], which has 2 axes"
UNREAD = 'the data of X, but it is given only for its shape; add .Reads("X") to AddGradOp()'


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("axis_in_inference", NO_AXIS),
        ("axis_in_planner", NO_AXIS),
        ("axis_in_kernel", NO_AXIS),
        ("negative_axis", "axis -1 of the shape [2, 3]"),
        ("list_in_inference", "tensor 1 of a slot that holds 1"),
        ("list_in_kernel", "tensor 1 of X, which holds 1"),
        ("sets_an_input", "there is no output 'X'; 'X' is an input, and the outputs are Out, Forgotten"),
        ("input_as_output", "there is no output 'X'; 'X' is an input"),
        ("output_as_input", "there is no input 'Out'; 'Out' is an output, and the inputs are X, Like, Bias"),
        ("misspelt_rule", "x must be small, but there is no slot or attribute 'x'; did you mean 'X'?"),
        ("rule_on_an_output", "Out must be small, got the shape [2, 3]"),
        ("shape_only_input", "the data of Like, but it is declared AsShapeOnly"),
        ("skipped_input", "the data of X, but its plan gave it up with SkipInput"),
        ("absent_input", "Bias, which is absent; see HasInput"),
        ("wrong_dtype", "the kernel took Out, a float64 tensor, as float32"),
    ],
)  # fmt: skip
def test_a_mistake_in_the_forward_op_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=f"author__copy: .*{re.escape(message)}"):
        plo.ops.author__copy(X, X, mistake=mistake)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("unread_input", UNREAD),
        ("unread_untyped", UNREAD),
        ("unread_output", """no input 'Out'; to be given it, add .Reads("Out") to AddGradOp()"""),
        ("unread_gradient", 'add .ReadsGrad("Forgotten") to AddGradOp()'),
        ("forward_output", "there is no output 'Out'; the outputs are X@GRAD, Bias@GRAD."),
        ("gradient_as_input", "there is no input 'X@GRAD'; 'X@GRAD' is an output"),
        ("unwanted_gradient", "the gradient of Bias, which nothing wants; see HasOutput"),
    ],
)
def test_a_mistake_in_the_gradients_kernel_is_named(program, mistake, message):
    x, bias = inputs()
    gradients = plo.gradients(plo.ops.author__copy(x, x, bias, mistake=mistake).out, [x])
    with pytest.raises((ValueError, TypeError), match=f"author__copy_grad: .*{re.escape(message)}"):
        run(program, gradients)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("second_weight", "tensor 1 of a slot that holds 1"),
        ("misspelt_result", "there is no output 'out'; did you mean 'Out'?"),
    ],
)
def test_a_mistake_in_a_gradient_maker_is_named(program, mistake, message):
    x, weight = inputs()
    with pytest.raises((ValueError, TypeError), match=f"author__composed: .*{re.escape(message)}"):
        plo.gradients(plo.ops.author__composed(x, weight, mistake=mistake), [x])


@pytest.mark.parametrize(("scale", "size"), [(1.5, 15), (0.5, 5), (0.7, 7), (0.25, 2)])
def test_a_size_times_a_float_is_the_product(scale, size):
    assert plo.ops.author__stretch(np.arange(10.0), scale=scale).shape == (size,)
    assert plo.testing.check_op("author__stretch", [np.arange(10.0)], {"scale": scale})


def counting(program, type):
    count = program.global_block().create_var("count", [1], "float64", True)
    x = plo.data("x", [None, 3], "float64")
    y = plo.ops.scale(getattr(plo.ops, type)(x, count).out, scale=2, name="y")
    scope = plo.Scope()
    scope["count"] = np.float64([5])
    return x, y, scope


@pytest.mark.parametrize(
    ("type", "counts"),
    [
        ("author__counted", [6, 6]),
        ("author__counted_in_place", [6, 6]),
        ("author__always_counted", [6, 7]),
    ],
)
def test_the_test_clone_keeps_a_forward_op_that_updates_state(program, type, counts):
    x, y, scope = counting(program, type)
    plo.gradients(y, [x])
    np.testing.assert_equal(run(program, [y], scope=scope), [2 * (X + 5)])
    optimized, own_scope = plo.for_inference(program, [y], scope)
    for test, values in [(program.clone(for_test=True), scope), (optimized, own_scope)]:
        results = [run(test, ["y"], scope=values)[0] for _ in counts]
        np.testing.assert_equal(results, [2 * (X + count) for count in counts])


def test_the_test_clone_keeps_an_update_whose_result_is_read(program):
    total, x = (
        program.global_block().create_var("total", [1], "float64", True),
        plo.data("x", [None, 3], "float64"),
    )
    y, scope = plo.ops.scale(plo.ops.author__accumulate(x, total)), plo.Scope()
    scope["total"] = np.zeros(1)
    test = program.clone(for_test=True)
    assert [run(test, [y], scope=scope)[0].item() for _ in range(3)] == [1, 2, 3]


def test_a_program_module_keeps_such_an_op(program):
    torch = pytest.importorskip("torch")
    _, y, scope = counting(program, "author__counted")
    module, x = plo.torch.ProgramModule(program, [y], scope), torch.tensor(X)
    results = [module.train(training)(x).numpy() for training in (True, True, False, False)]
    np.testing.assert_equal(results, [2 * (X + count) for count in (5, 6, 7, 7)])
