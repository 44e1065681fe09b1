"""`for_inference` on programs that are written by hand."""

import copy

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import kernels_run
from paddle_lite_ops import layers, ops
from paddle_lite_ops._graph._description import describe
from samples import noise


def constant(value):
    value = np.asarray(value, "float32")
    return plo.create_parameter(value.shape, initializer=value)


def conv(x, **attrs):
    return layers.conv2d(x, **{"num_filters": 4, "ksize": 3, "paddings": 1} | attrs)


def build(function, shape=(None, 4, None, None), dtype="float32"):
    """Gives the program, with random statistics and biases in its scope."""
    program, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(program, startup):
        program.outputs = function(plo.data("x", shape, dtype))
    plo.Executor().run(startup, scope=scope)
    random = np.random.default_rng(0)
    for name, value in dict(scope).items():
        if name.startswith("batch_norm") or name.endswith(".bias"):
            scope[name] = random.uniform(0.5, 1.5, value.shape).astype(value.dtype)
    return program, scope


def check(program, scope, x, place=None, tolerance=1e-5):
    """Returns the ops that are left, having compared the results with the test clone's."""
    executor, feed = plo.Executor(place), {program.var("x"): x}
    expected = executor.run(program.clone(for_test=True), feed, program.outputs, scope)
    quick, values = plo.for_inference(program, scope=scope)
    for actual, wanted in zip(
        executor.run(quick, feed, program.outputs, values), expected, strict=True
    ):
        finite = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual, wanted, atol=tolerance * finite, strict=True)
    return [op["type"] for op in describe(quick)["ops"]]


def used_twice(x):
    y = conv(x)
    return ops.elementwise_mul(layers.batch_norm(y), ops.relu(y))


def also_fetched(x):
    y = layers.batch_norm(conv(x))
    return [y, ops.relu(y)]


def shared_filter(x):
    return [layers.batch_norm(conv(x, name="shared")), conv(x, name="shared")]


def shortcut(x):
    y = layers.batch_norm(conv(x, strides=2))
    return ops.relu(
        ops.elementwise_add(y, layers.batch_norm(conv(x, ksize=1, paddings=0, strides=2)))
    )


def arithmetic(x):
    y = ops.elementwise_mul(constant(noise(4, 1, 1)), conv(x, bias=False))
    y = ops.elementwise_add(y, constant(noise(4)), axis=1)
    return ops.scale(ops.elementwise_div(y, constant(3)), scale=2, bias=1, bias_after_scale=False)


def padded(cells, **attrs):
    return lambda x: conv(ops.pad(x, paddings=cells, **attrs), paddings=[0, 1], num_filters=2)


def excited(x, ksize=1):
    gate = ops.sigmoid(conv(ops.reduce_mean(x, dim=[2, 3], keep_dim=True)))
    return conv(gate * x, ksize=ksize, paddings=ksize // 2)


def spelled(activation):
    return lambda x: activation(conv(x))


def sizes_lent(x):
    y = conv(x)
    return ops.resize(conv(ops.relu(layers.batch_norm(y)), strides=2), y)


def perceptron(x):
    tokens = ops.transpose(x, axis=[0, 2, 3, 1])
    hidden = ops.gelu(tokens @ constant(noise(4, 9)) + constant(noise(9)))
    return tokens + 0.5 * ops.matmul(hidden, constant(noise(4, 9)), transpose_Y=True)


SQUEEZE = ["reduce_mean", "fused_conv2d", "sigmoid"]
FUSED, ADD = "fused_conv2d", "elementwise_add"
CASES = {
    "batch norm and relu": (lambda x: ops.relu(layers.batch_norm(conv(x))), [FUSED]),
    "no bias": (lambda x: layers.batch_norm(conv(x, bias=False, groups=2)), [FUSED]),
    "clip": (lambda x: ops.clip(conv(x), min=-0.5, max=1), [FUSED]),
    "depthwise": (
        lambda x: layers.batch_norm(ops.depthwise_conv2d(x, constant(noise(8, 1, 3, 3)))),
        [FUSED],
    ),
    "transposed": (
        lambda x: layers.batch_norm(layers.conv2d_transpose(x, num_filters=6, ksize=2, groups=2)),
        ["conv2d_transpose"],
    ),
    "per-channel arithmetic": (arithmetic, [FUSED]),
    "residual": (lambda x: ops.relu(ops.sum([x, conv(x)])), [FUSED]),
    "shortcut": (shortcut, [FUSED, FUSED]),
    "no convolution": (
        lambda x: ops.relu(ops.scale(layers.batch_norm(x), scale=-2)),
        ["affine_channel"],
    ),
    "constant filter": (
        lambda x: layers.batch_norm(
            ops.conv2d(x, ops.transpose(constant(noise(4, 2, 3, 3)), axis=[1, 0, 2, 3]))
        ),
        [FUSED],
    ),
    "zero padding": (padded([0, 0, 0, 0, 1, 2, 0, 3]), [FUSED]),
    "silu": (spelled(lambda y: ops.sigmoid(y) * y), [FUSED]),
    "hard-swish": (spelled(lambda y: y * ops.clip(y + 3, min=0, max=6) / 6), [FUSED]),
    "hard sigmoid": (spelled(lambda y: y * ops.clip(y / 6 + 0.5, min=0, max=1)), [FUSED]),
    "gelu": (spelled(lambda y: 0.5 * y * (1 + ops.erf(y / 2**0.5))), [FUSED]),
    "leaky relu and a clip": (spelled(lambda y: ops.clip(ops.leaky_relu(y), max=1)), [FUSED]),
    "squeeze and excite": (excited, [*SQUEEZE, FUSED]),
    "sizes that are lent": (sizes_lent, [FUSED, FUSED, "resize"]),
    "perceptron": (perceptron, ["transpose", "fused_linear", "fused_linear"]),
    "a factor and a term": (lambda x: x * constant(3) + constant(2), ["scale"]),
    # What must stay apart.
    "another beta": (spelled(lambda y: y * ops.sigmoid(2 * y)), [FUSED, "swish"]),
    "almost hard-swish": (
        spelled(lambda y: y * ops.clip(y + 3, min=0, max=5)),
        [FUSED, "scale", "clip", "elementwise_mul"],
    ),
    "an activation before the residual": (lambda x: ops.swish(conv(x)) + x, [FUSED, ADD]),
    "a factor after the activation": (
        spelled(lambda y: 2 * ops.gelu(y)),
        [FUSED, "scale"],
    ),
    "a gate before a larger window": (
        lambda x: excited(x, 3),
        [*SQUEEZE, "elementwise_mul", FUSED],
    ),
    "other padding": (padded([0, 0, 0, 0, 1, 2, 0, 3], pad_value=1), ["pad", FUSED]),
    "padded channels": (padded([0, 0, 1, 0, 1, 1, 1, 1]), ["pad", FUSED]),
    "relu first": (lambda x: layers.batch_norm(ops.relu(conv(x))), [FUSED, "affine_channel"]),
    "relu before the residual": (lambda x: ops.elementwise_add(ops.relu(conv(x)), x), [FUSED, ADD]),
    "two clips": (lambda x: ops.clip(ops.relu(conv(x)), max=1), [FUSED, "clip"]),
    "used twice": (used_twice, [FUSED, "affine_channel", "relu", "elementwise_mul"]),
    "also fetched": (also_fetched, [FUSED, "relu"]),
    "shared filter": (shared_filter, [FUSED, FUSED]),
    "broadcast residual": (
        lambda x: ops.elementwise_add(conv(x), ops.pool2d(x, ksize=6)),
        [FUSED, "pool2d", ADD],
    ),
    "constant divided": (
        lambda x: ops.elementwise_div(constant(1), ops.sigmoid(conv(x))),
        [FUSED, "sigmoid", "elementwise_div"],
    ),
    "larger constant": (
        lambda x: ops.elementwise_add(conv(x, num_filters=1), constant(noise(3, 1, 1))),
        [FUSED, ADD],
    ),
    "fed filter": (
        lambda x: layers.batch_norm(
            ops.conv2d(
                x,
                ops.strided_slice(
                    ops.reshape(x, shape=[2, 4, 6, 6]), axes=[2], starts=[0], ends=[2]
                ),
            )
        ),
        ["reshape", "strided_slice", FUSED, "affine_channel"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_results_stay_and_the_ops_join(place, name):
    function, expected = CASES[name]
    assert check(*build(function), noise(2, 4, 6, 6), place) == expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: layers.batch_norm(conv(x, data_format="NHWC"), data_layout="NHWC"), [FUSED]),
        (lambda x: layers.batch_norm(conv(x), data_layout="NHWC"), [FUSED, "affine_channel"]),
        (lambda x: ops.elementwise_mul(conv(x), constant(noise(4))), [FUSED, "elementwise_mul"]),
    ],
)
def test_only_the_channels_axis_folds(function, expected):
    assert check(*build(function, (2, 4, 4, 4)), noise(2, 4, 4, 4)) == expected


@pytest.mark.parametrize("rank", [1, 3])
def test_other_ranks(place, rank):
    def function(x):
        y = getattr(ops, f"conv{rank}d")(x, constant(noise(5, 4, *[2] * rank)))
        return ops.relu(layers.batch_norm(y))

    x = noise(2, 4, *[5] * rank)
    assert check(*build(function, x.shape), x, place) == [f"fused_conv{rank}d"]


def test_a_fold_that_would_overflow_is_left_out(place):
    program, scope = build(lambda x: ops.scale(conv(x, bias=False), scale=1e6), dtype="float16")
    x = (noise(1, 4, 5, 5) / 1000).astype("float16")
    assert check(program, scope, x, place, 2e-3) == [FUSED, "scale"]


def test_a_training_program_is_frozen_and_left_alone():
    def function(x):
        y = ops.relu(layers.batch_norm(conv(x)))
        loss = ops.mean(ops.elementwise_mul(layers.fc(y, 3), plo.data("label", [3])), name="loss")
        plo.optimizer.Momentum(0.1).minimize(loss)
        return y

    (program, scope), executor = build(function, (None, 4, 5, 5)), plo.Executor()
    text, before, feed = str(program), copy.copy(scope), {"x": noise(2, 4, 5, 5)}
    assert check(program, scope, feed["x"]) == [FUSED]
    quick, values = plo.for_inference(program, scope=scope)
    assert (str(program), list(scope), len(values), quick.parameters()) == (
        text,
        list(before),
        2,
        [],
    )
    for name in scope:
        np.testing.assert_array_equal(scope[name], before[name])

    def predict():
        return executor.run(quick, feed, quick.outputs, values)[0]

    first = predict()
    executor.run(program, feed | {"label": [1, 2, 3]}, "loss", scope)
    np.testing.assert_array_equal(predict(), first)
    assert [op for op, _ in kernels_run(predict) if op != "copy"] == [FUSED]


def test_the_new_program_has_the_same_input_gradient(place):
    program, scope = build(lambda x: ops.relu(layers.batch_norm(shortcut(x))))
    results = []
    for each, values in (
        plo.for_inference(program, scope=scope),
        (program.clone(for_test=True), scope),
    ):
        gradients = plo.gradients(each.outputs, each.inputs)
        results += plo.Executor(place).run(each, {"x": noise(2, 4, 6, 6)}, gradients, values)
    assert np.abs(results[1]).max() > 1
    np.testing.assert_allclose(*results, atol=1e-4)


def test_errors():
    program, scope = build(conv)
    (gradient,) = plo.gradients(program.outputs, program.inputs)
    wrong = copy.copy(scope)
    wrong["conv2d_0.bias"] = noise(5)
    for arguments, error, message in (
        ((program, [], scope), ValueError, "give a fetch_list"),
        ((program, "z", scope), ValueError, "has no variable 'z'"),
        ((program, gradient, scope), ValueError, "is computed only in training"),
        ((program, None, plo.Scope()), ValueError, "has no value for 'conv2d_0.weight'"),
        ((program, None, wrong), ValueError, r"'conv2d_0.bias' must have the shape \(4,\)"),
        ((program, None, {}), TypeError, "scope must be a Scope"),
        ((None,), TypeError, "program must be a Program"),
    ):
        with pytest.raises(error, match=f"^for_inference: .*{message}"):
            plo.for_inference(*arguments)
