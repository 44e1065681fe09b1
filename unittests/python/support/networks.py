"""Small networks for the tests of training and saving. Run as a program, this resumes a saved one."""

import sys

import numpy as np

import paddle_lite_ops as plo


def classifier(optimizer, seed=0):
    """From "image" and "label" to "logits" and "loss". Returns the main and the startup program."""
    main, startup = plo.Program(), plo.Program()
    main.random_seed = seed
    with plo.program_guard(main, startup):
        x = plo.layers.conv2d(plo.data("image", [None, 1, 8, 8]), 4, 3, padding_algorithm="SAME")
        x = plo.ops.relu(plo.layers.batch_norm(x))
        x = plo.layers.conv2d(x, 4, 3, groups=4, paddings=1)
        logits = plo.layers.fc(plo.ops.pool2d(x, ksize=3, strides=2), 3, name="logits")
        losses = plo.ops.softmax_with_cross_entropy(logits, plo.data("label", [None], "int64"))
        optimizer.minimize(plo.ops.mean(losses, name="loss"))
    return main, startup


def batch(step):
    random = np.random.default_rng(step)
    label = random.integers(3, size=16)
    return {"image": random.random((16, 1, 8, 8)) + label[:, None, None, None], "label": label}


def train(place, program, scope, steps):
    return [plo.Executor(place).run(program, batch(step), "loss", scope)[0] for step in steps]


def started(place, startup):
    scope = plo.Scope()
    plo.Executor(place).run(startup, scope=scope)
    return scope


if __name__ == "__main__":
    path, device, first, end = sys.argv[1:]
    loaded = plo.load(path)
    train(
        plo.CUDAPlace(0) if device == "cuda" else plo.CPUPlace(),
        loaded,
        None,
        range(int(first), int(end)),
    )
    plo.save(loaded, path)
