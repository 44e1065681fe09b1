"""Parameters, layers, optimizers and clones."""

import copy
import time

import numpy as np
import pytest

import networks
import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits
from networks import started
from samples import FLOATS


@pytest.fixture
def programs():
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        yield main, startup


def names(variables):
    return [variable.name for variable in variables]


def sgd(state, gradient, step):
    return gradient


def momentum(state, gradient, step):
    state["velocity"] = 0.8 * state.get("velocity", 0) + gradient
    return state["velocity"]


def nesterov(state, gradient, step):
    return gradient + 0.8 * momentum(state, gradient, step)


def adam(state, gradient, step):
    state["mean"] = 0.5 * state.get("mean", 0) + 0.5 * gradient
    state["square"] = 0.75 * state.get("square", 0) + 0.25 * gradient**2
    return state["mean"] / (1 - 0.5**step) / (np.sqrt(state["square"] / (1 - 0.75**step)) + 0.01)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("kind", "options", "direction"),
    [
        ("SGD", {}, sgd),
        ("Momentum", {"momentum": 0.8}, momentum),
        ("Momentum", {"momentum": 0.8, "use_nesterov": True}, nesterov),
        ("Adam", {"beta1": 0.5, "beta2": 0.75, "epsilon": 0.01}, adam),
    ],
)
def test_optimizers_follow_their_rules(programs, place, dtype, kind, options, direction):
    main, startup = programs
    weight = plo.create_parameter([50, 3], dtype, "w")
    loss = plo.ops.elementwise_mul(weight, plo.data("slope", [50, 3], dtype))
    getattr(plo.optimizer, kind)(plo.data("rate", []), 0.25, **options).minimize(loss)
    scope, state, random = started(place, startup), {}, np.random.default_rng(0)
    for step in (1, 2, 3, 4):
        before = scope.get("w.master", scope["w"]).astype(np.float64)
        slope = random.standard_normal((50, 3)).astype(dtype)
        plo.Executor(place).run(main, {"slope": slope, "rate": 0.5**step}, scope=scope)
        gradient = slope.astype(np.float64) + before * 0.25
        expected = before - 0.5**step * direction(state, gradient, step)
        assert_rounds_to(scope["w"], expected, 4)


def test_layers_name_and_shape_their_parameters(programs):
    main, startup = programs
    x = plo.layers.conv3d(
        plo.data("x", [None, 5, 6, 7, 4], "float16"), 6, [1, 2, 3], groups=2, data_format="NDHWC"
    )
    x = plo.layers.batch_norm(x, data_layout="NDHWC", bias=False, name="norm")
    x = plo.layers.conv3d_transpose(x, 2, 2, bias=False, data_format="NDHWC")
    out = plo.layers.fc(plo.layers.fc(x, 9), 3, transpose_Y=True)
    assert (out.name, out.shape) == ("fc_1", (-1, 3))
    assert [(p.name, p.shape, p.dtype.name) for p in main.parameters()] == [
        ("conv3d_0.weight", (6, 2, 1, 2, 3), "float16"),
        ("conv3d_0.bias", (6,), "float16"),
        ("norm.weight", (6,), "float32"),
        ("conv3d_transpose_0.weight", (6, 2, 2, 2, 2), "float16"),
        ("fc_0.weight", (432, 9), "float16"),
        ("fc_0.bias", (9,), "float16"),
        ("fc_1.weight", (3, 9), "float16"),
        ("fc_1.bias", (3,), "float16"),
    ]
    extra = set(started(plo.CPUPlace(), startup)) - set(names(main.parameters()))
    assert extra == {"norm.bias", "norm.running_mean", "norm.running_var"}


def test_initializers(programs, place):
    values = np.arange(6).reshape(2, 3)
    for name, initializer in {
        "number": 7,
        "array": values,
        "function": lambda shape: np.ones(shape) * 2,
        "op": lambda shape: plo.ops.uniform_random(shape=shape, min=5, max=5),
    }.items():
        plo.create_parameter([2, 3], "float64", name, initializer)
    plo.layers.conv2d(plo.data("x", [1, 50, 4, 4]), 100, 2, name="conv")
    scope = started(place, programs[1])
    for name, expected in {"number": 7, "array": values, "function": 2, "op": 5}.items():
        assert_same_bits(scope[name], np.zeros((2, 3)) + expected)
    assert scope["conv.weight"].std() == pytest.approx(0.1, rel=0.03)
    assert not scope["conv.bias"].any()


def test_layers_of_one_name_share_their_weights(programs):
    main, startup = programs
    x = plo.data("x", [1, 1])
    y = plo.layers.fc(
        plo.layers.fc(x, 1, bias=False, name="f", initializer=3), 1, bias=False, name="f"
    )
    ((parameter, gradient),) = plo.append_backward(y)
    results = plo.Executor().run(main, {x: [[2]]}, [y, gradient], started(plo.CPUPlace(), startup))
    assert (parameter.name, [result.item() for result in results]) == ("f.weight", [18, 12])


def test_only_chosen_parameters_train(programs):
    main, startup = programs
    a, b, frozen, _unused = (plo.create_parameter([], name=name, initializer=1) for name in "abcd")
    frozen.stop_gradient = True
    loss = plo.ops.sum([a, b, frozen])
    assert names(parameter for parameter, _ in plo.append_backward(loss)) == ["a", "b"]
    with plo.program_guard(plo.Program(), plo.Program()):  # The state still goes to `startup`.
        plo.optimizer.Momentum(0.25).minimize(loss, ["b", b])
    scope = started(plo.CPUPlace(), startup)
    plo.Executor().run(main, scope=scope)
    assert {name: scope[name].item() for name in scope} == {
        "a": 1,
        "b": 0.75,
        "b.velocity": 1,
        "c": 1,
        "d": 1,
    }


def test_the_seed_decides_the_weights(place):
    def weights(seed, late=False):
        main, startup = networks.classifier(plo.optimizer.Adam(0.01), 0 if late else seed)
        if late:
            main.random_seed = seed
        scope = started(place, startup)
        losses = networks.train(place, main, scope, range(30))
        assert losses[-1] < losses[0] / 2
        return np.concatenate([scope[name].ravel() for name in scope])

    assert_same_bits(weights(5), weights(5))
    assert_same_bits(weights(5), weights(5, late=True))
    assert np.mean(weights(5) != weights(6)) > 0.9


def test_the_test_clone_changes_nothing_and_uses_running_statistics(place):
    main, startup = networks.classifier(plo.optimizer.Momentum(0.01, 0.1))
    test, scope = main.clone(for_test=True), started(place, startup)
    assert not any(word in str(test) for word in ("grad", "velocity", "fill_", "momentum("))
    assert (names(test.inputs), names(test.parameters())) == (
        ["image", "label"],
        names(main.parameters()),
    )
    networks.train(place, main, scope, range(3))
    before, image = dict(scope), networks.batch(0)["image"]
    whole, single = (
        plo.Executor(place).run(test, {main.var("image"): images}, main.var("logits"), scope)[0]
        for images in (image, image[:1])
    )
    np.testing.assert_allclose(single, whole[:1], atol=1e-5)
    for name, value in before.items():
        assert_same_bits(scope[name], value)


def test_a_clone_is_a_program_of_its_own():
    main, _ = networks.classifier(plo.optimizer.SGD(0.1), seed=4)
    main.outputs, text = ["loss"], str(main)
    clone = main.clone()
    assert (str(clone), clone.random_seed, names(clone.outputs)) == (text, 4, ["loss"])
    plo.ops.relu(clone.var("logits"))
    assert str(main) == text != str(clone)


def test_a_clone_takes_only_the_variables_that_it_inherited(program):
    x = plo.data("x", [2])
    clone = program.clone()
    mine, theirs = plo.ops.scale(x, scale=2), plo.ops.scale(clone.var("x"), scale=100)
    assert mine.name == theirs.name
    with pytest.raises(ValueError, match="must belong to this program"):
        plo.Executor().run(clone, {x: [1, 1]}, mine)


def test_under_a_clones_guard_the_originals_variables_build_on_the_clone(programs):
    main, startup = programs
    main.random_seed = 1
    loss = plo.layers.fc(plo.data("x", [1, 2]), 1)
    clone, before = copy.deepcopy(main), str(main)
    with plo.program_guard(clone):
        plo.optimizer.Adam(0.1, 0.1).minimize(plo.layers.fc(plo.ops.relu(loss), 1))
    assert (str(main), str(clone).count("adam(")) == (before, 4)
    main.clone().random_seed = 5
    assert startup.random_seed == 1


def test_groups_of_parameters_get_their_own_optimizers(programs):
    main, startup = programs
    a, b = (
        plo.create_parameter([], name=name, initializer=value)
        for name, value in zip("ab", (2, 3), strict=True)
    )
    pairs = plo.append_backward(plo.ops.elementwise_mul(a, b))
    plo.optimizer.SGD(0.5, weight_decay=0.5).apply_gradients(pairs[:1])
    plo.optimizer.Momentum(0.25).apply_gradients(pairs[1:])
    scope = started(plo.CPUPlace(), startup)
    snapshot = copy.copy(scope)
    plo.Executor().run(main, scope=scope)
    assert [values[name].item() for values in (snapshot, scope) for name in "ab"] == [2, 3, 0, 2.5]
    with pytest.raises(TypeError, match=r"takes \(parameter, gradient\) pairs"):
        plo.optimizer.SGD(1).apply_gradients(pairs[0])


def test_the_test_clone_drops_a_fed_rate_and_updates_written_by_hand(programs):
    main, _ = programs
    weight = plo.create_parameter([2], name="w")
    plo.ops.relu(weight)
    text = str(main)
    plo.ops.sgd(weight, plo.data("g", [2]), plo.data("rate", [1]))
    assert str(main.clone(for_test=True)) == text


def test_a_segnet_with_unknown_sizes_trains_reloads_and_runs_by_name(programs, place, tmp_path):
    main, startup = programs

    def stage(x, filters):
        return plo.ops.relu(plo.layers.batch_norm(plo.layers.conv2d(x, filters, 3, paddings=1)))

    x, pooled = plo.data("image", [None, 1, None, None]), []
    for _ in range(2):
        before = stage(x, 8)
        x, mask = plo.ops.max_pool2d_with_index(before, ksize=2, strides=2, ceil_mode=True)
        pooled.append((mask, before))
    for mask, before in reversed(pooled):
        x = stage(plo.ops.unpool(x, mask, before), 8)
    logits = plo.layers.conv2d_transpose(x, 2, 3, paddings=1, like=x)
    plo.ops.arg_max(logits, axis=1, name="classes")
    label = plo.data("label", [None, None, None], "int32")
    loss = plo.ops.mean(plo.ops.softmax_with_cross_entropy(logits, label, axis=1))
    plo.optimizer.Adam(0.02).minimize(loss)

    def discs(random, height, width):
        rows, columns = np.ogrid[:height, :width]
        centres = random.uniform(0, [height, width], (4, 2))[..., None, None]
        inside = (rows - centres[:, 0]) ** 2 + (columns - centres[:, 1]) ** 2 < 64
        return {"image": (inside + random.normal(0, 0.3, inside.shape))[:, None], "label": inside}

    executor, scope, random = plo.Executor(place), started(place, startup), np.random.default_rng(0)
    for step in range(120):
        executor.run(main, discs(random, *[(17, 20), (24, 15)][step % 2]), scope=scope)
    plo.save(main.clone(for_test=True), tmp_path / "segnet", ["classes"], scope)

    fresh = plo.Scope()
    loaded, unseen = plo.load(tmp_path / "segnet", fresh), discs(random, 23, 21)
    (classes,) = executor.run(loaded, {"image": unseen["image"]}, ["classes"], fresh)
    assert np.mean(classes == unseen["label"]) > 0.95 > 0.8 > 1 - unseen["label"].mean()


def test_building_takes_linear_time():
    def build(layers):
        start = time.process_time()
        with plo.program_guard(plo.Program(), plo.Program()):
            x = plo.data("x", [None, 2])
            for _ in range(layers):
                x = plo.layers.fc(x, 2)
            plo.optimizer.Adam().minimize(x)
        return time.process_time() - start

    assert min(build(2000) for _ in range(2)) < 25 * min(build(200) for _ in range(3))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: plo.layers.conv2d(x, 2, 3, stride=2), TypeError, "did you mean 'strides'"),
        (lambda x: plo.layers.conv2d(x, 2, 9), ValueError, "must be large enough for the filter"),
        (lambda x: plo.layers.conv2d(x, 2, [1, 2, 3]), ValueError, "conv2d: ksize must have 2 entries"),
        (lambda x: plo.layers.conv2d(x, 0, 1), ValueError, "conv2d: num_filters must be greater than 0"),
        (lambda x: plo.layers.conv2d(x, 2, 1, groups=3), ValueError, "groups must divide the 4 input channels"),
        (lambda x: plo.layers.conv2d(x, 2, 1, data_format="NHWC"), ValueError, "known number of channels"),
        (lambda x: plo.layers.conv2d(x, 2, 1, initializer=[1, 2]), ValueError, "must have the shape (2, 4, 1, 1), got (2,)"),
        (lambda x: plo.layers.conv2d(x, 2, 1, bias=0.5), TypeError, "bias must be a bool"),
        (lambda x: plo.layers.conv2d(x, 3, 1, name="first"), ValueError, "'first.weight' must be new, or persistable with the shape (3, 4, 1, 1)"),
        (lambda x: plo.layers.conv3d(x, 2, 1), ValueError, "conv3d: input must have 5 axes"),
        (lambda x: plo.layers.batch_norm(x, momentum=2), ValueError, "momentum must be at most 1"),
        (lambda x: plo.layers.fc(x, 2), ValueError, "fc: input must have known sizes after the batch"),
        (lambda x: plo.layers.fc(np.ones((2, 2)), 2), TypeError, "fc: input must be a Variable"),
        (lambda x: plo.create_parameter([None]), ValueError, "shape must have known sizes"),
        (lambda x: plo.create_parameter([1], "int32"), TypeError, "dtype must be a floating-point one"),
        (lambda x: plo.optimizer.SGD(-1), ValueError, "SGD: learning_rate must be at least 0"),
        (lambda x: plo.optimizer.Adam(beta1=1), ValueError, "Adam: beta1 must be at least 0 and below 1"),
        (lambda x: plo.optimizer.SGD(1).minimize(x), ValueError, "'x' depends on no parameter"),
        (lambda x: plo.optimizer.Adam(x).minimize(x._program.var("first")), ValueError, "LearningRate must have one element"),
        (lambda x: plo.optimizer.SGD(1).minimize(x._program.var("first"), ["first.weight", x]), ValueError, "a parameter must be persistable"),
    ],
)  # fmt: skip
def test_a_failed_call_leaves_both_programs_as_they_were(programs, build, error, message):
    main, startup = programs
    x = plo.data("x", [None, 4, 5, None])
    first = plo.layers.conv2d(x, 2, 1, name="first")
    before = str(main), str(startup), main.parameters()
    with pytest.raises(error) as caught:
        build(x)
    assert message in str(caught.value)
    assert (str(main), str(startup), main.parameters()) == before
    assert len(plo.gradients(first, x)) == 1
