"""The Executor's own CUDA graphs. A traced run launches every kernel, and is the oracle."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import networks
import paddle_lite_ops as plo
from harness import assert_same_bits
from paddle_lite_ops import _core

pytestmark = pytest.mark.gpu
GPU = plo.CUDAPlace(0)
RUNS = 12


def launched(program, feed, fetches, scope=None):
    with _core.Trace():
        return plo.Executor(GPU).run(program, feed, fetches, scope)


def replayed(program, feed, fetches, scope=None, **options):
    """The results of a run, and how many of its steps were replayed."""
    before = _core.replayed_steps()
    results = plo.Executor(GPU).run(program, feed, fetches, scope, **options)
    return results, _core.replayed_steps() - before


def chain(x, length=8):
    for _ in range(length):
        x = plo.ops.tanh(x)
    return x


def test_replayed_training_has_the_same_bits_and_new_masks():
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        x = plo.layers.conv2d(plo.data("image", [None, 1, 8, 8]), 8, 3)
        x = plo.layers.dropout(plo.ops.relu(plo.layers.batch_norm(x)), 0.5)
        label = plo.data("label", [None], "int64")
        loss = plo.ops.mean(plo.ops.softmax_with_cross_entropy(plo.layers.fc(x, 3), label))
        noise = chain(chain(plo.ops.uniform_random(shape=[4])) + 1)
        plo.optimizer.AdamW(plo.optimizer.cosine_decay(0.01, RUNS)).minimize(loss)
    scope, plain = (networks.started(GPU, startup) for _ in range(2))
    drawn = set()
    for step in range(RUNS):
        results, count = replayed(main, networks.batch(step), [loss, noise], scope)
        expected = launched(main, networks.batch(step), [loss, noise], plain)
        for result, want in zip(results, expected, strict=True):
            assert_same_bits(result, want)
        drawn.add(results[1].tobytes())
    assert count > 20 and len(drawn) == RUNS
    for name, value in scope.items():
        assert_same_bits(value, plain[name])


def test_a_replay_follows_the_scope_and_leaves_earlier_results(program):
    weight = program.global_block().create_var("w", [64], "float32", True)
    y, scope = chain(chain(plo.data("x", [64]), 3) * weight), plo.Scope()
    held, total = [], 0
    for step in range(4 * RUNS):
        if step % RUNS == 0:
            scope["w"] = np.full(64, 1 + step, "float32")
        feed = {"x": np.random.default_rng(step).standard_normal(64)}
        (result,), count = replayed(program, feed, y, scope, return_numpy=False)
        held.append((result, launched(program, feed, y, scope)[0]))
        total += count
    assert total > 0
    for result, expected in held:
        assert_same_bits(result.numpy(), expected)


def test_a_bad_label_in_a_replay_is_reported_and_changes_nothing():
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        logits = chain(plo.layers.fc(chain(plo.data("image", [None, 1, 8, 8])), 3))
        label = plo.data("label", [None], "int64") + 0
        losses = plo.ops.softmax_with_cross_entropy(logits, label + 0)
        plo.optimizer.SGD(0.1).minimize(plo.ops.mean(chain(losses), name="loss"))
    scope = networks.started(GPU, startup)
    networks.train(GPU, main, scope, range(RUNS))
    before, count = dict(scope.items()), _core.replayed_steps()
    with pytest.raises(ValueError, match="Label must be one of the classes"):
        replayed(main, networks.batch(0) | {"label": np.full(16, 7)}, "loss", scope)
    assert _core.replayed_steps() > count
    for name, value in scope.items():
        assert_same_bits(value, before[name])


@pytest.mark.parametrize("waits", [False, True])
def test_threads_replay_one_program_and_let_another_wait_for_the_device(waits):
    torch = pytest.importorskip("torch")
    main, startup = networks.classifier(plo.optimizer.SGD(0.1))
    test, scope = main.clone(for_test=True), networks.started(GPU, startup)
    done = threading.Event()

    def wait():
        while waits and not done.wait(1e-4):
            torch.cuda.synchronize()

    def serve(number):
        total, own = 0, copy.copy(scope)
        with torch.cuda.stream(torch.cuda.Stream()):
            for size in range(1, 3):
                image = torch.full((size, 1, 8, 8), float(number), device="cuda")
                (expected,) = launched(test, {"image": image}, "logits", own)
                for _ in range(2 * RUNS):
                    (logits,), count = replayed(test, {"image": image}, "logits", own)
                    assert_same_bits(logits, expected)
                    total += count
        return total

    with ThreadPoolExecutor(7) as pool:
        waiting = pool.submit(wait)
        try:
            counts = list(pool.map(serve, range(6)))
        finally:
            done.set()
        waiting.result()
    assert waits or sum(counts) > 0


def test_a_replay_outlives_the_memory_that_it_was_captured_on(program):
    torch = pytest.importorskip("torch")
    x = plo.ops.assign(chain(plo.data("x", [1, 4, 1000, 1000]), 2))
    pooled, mask = plo.ops.max_pool2d_with_index(x, ksize=2, strides=2)
    y = chain(plo.ops.unpool(pooled, mask, ksize=2, strides=2), 2)
    feed, total = {"x": torch.randn(1, 4, 1000, 1000, device="cuda")}, 0
    (expected,) = launched(program, feed, y)
    for step in range(RUNS):
        (result,), count = replayed(program, feed, y)
        assert_same_bits(result, expected)
        total += count
        if step >= RUNS // 2:
            torch.cuda.empty_cache()
    assert total > 0


def test_a_plugins_kernel_is_launched_at_every_run(sample_ops, program):
    x = plo.data("x", [4])
    for _ in range(8):
        x = plo.ops.sample__reverse(x)
    assert not any(replayed(program, {"x": [1, 2, 3, 4]}, x)[1] for _ in range(RUNS))


@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_environment_can_turn_replays_off(setting, monkeypatch, program):
    monkeypatch.setenv("PLO_CUDA_GRAPHS", setting)
    y = chain(plo.data("x", [4]))
    counts = [replayed(program, {"x": [1, 2, 3, 4]}, y)[1] for _ in range(RUNS)]
    assert counts[-1] == (6 if setting == "1" else 0)
