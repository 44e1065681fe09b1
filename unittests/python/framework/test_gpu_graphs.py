"""Graphs captured by PyTorch's recipe. A capture that fails spoils the tests after it."""

import copy
import threading
import time

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import networks
import paddle_lite_ops as plo

pytestmark = pytest.mark.gpu
GPU = plo.CUDAPlace(0)


def captured(step):
    """After one warm-up on a side stream. Gives the graph and the step's results."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        results = step()
    return graph, results


def test_replays_of_a_training_step_are_steps_with_new_random_numbers():
    main, startup = networks.classifier(plo.optimizer.Adam(0.01))
    with plo.program_guard(main, startup):
        plo.ops.uniform_random(shape=[4], name="noise")
    batch, scope, executor = networks.batch(0), networks.started(GPU, startup), plo.Executor(GPU)
    feed = {"image": torch.tensor(batch["image"]).float(), "label": torch.tensor(batch["label"])}
    feed = {name: value.cuda() for name, value in feed.items()}
    graph, (noise,) = captured(lambda: executor.run(main, feed, "noise", scope, False))
    plain = copy.copy(scope)
    plo.empty_cache()
    for _ in range(3):
        torch.cuda._sleep(50_000_000)
        graph.replay()
        np.testing.assert_array_equal(noise.numpy(), executor.run(main, feed, "noise", plain)[0])
    for name, value in scope.items():
        np.testing.assert_array_equal(value, plain[name], name)


def test_a_replay_reads_the_present_filter_of_a_fused_convolution():
    main, startup, test = plo.Program(), plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        weight = plo.create_parameter([8, 8, 3, 3], "float16", "w", 1)
        ones = plo.ops.fill_constant(shape=[8, 8, 3, 3], value=1, dtype="float16")
        plo.optimizer.SGD(1).apply_gradients([(weight, ones)])
    with plo.program_guard(test):
        weight = test.global_block().create_var("w", [8, 8, 3, 3], "float16", True)
        y = plo.ops.fused_conv2d(plo.data("x", [1, 8, 3, 3], "float16"), weight)
    scope, executor = networks.started(GPU, startup), plo.Executor(GPU)
    feed = {"x": torch.ones(1, 8, 3, 3, device="cuda").half()}
    graph, (result,) = captured(lambda: executor.run(test, feed, y, scope, False))
    for expected in (72, 0, -72):
        graph.replay()
        assert (result.numpy() == expected).all()
        executor.run(main, scope=scope)


@pytest.mark.parametrize("kind", ["op on a side stream", "pool", "lent", "capturing stream's"])
def test_a_tensor_may_be_freed_during_a_capture(kind, program):
    x, side, capturing = torch.ones(4, device="cuda"), torch.cuda.Stream(), torch.cuda.Stream()
    y, graph = plo.ops.relu(plo.data("x", [4])), torch.cuda.CUDAGraph()

    def run(stream=None):
        return plo.Executor(GPU).run(program, {"x": [1] * 4}, y, None, False, stream=stream)[0]

    held = {
        "op on a side stream": lambda: plo.ops.relu(x, stream=side),
        "pool": run,
        "lent": lambda: torch.from_dlpack(run(side)),
        "capturing stream's": lambda: run(capturing),
    }[kind]()
    with torch.cuda.graph(graph, stream=capturing):
        del held
        out = plo.ops.relu(x, stream=side)
    x.fill_(3)
    graph.replay()
    assert (out == 3).all() and (run().numpy() == 1).all()


def test_a_thread_that_used_the_libraries_may_end_during_a_capture():
    x, graph = torch.ones(8, 8, 8, 8, device="cuda"), torch.cuda.CUDAGraph()
    used, leave = threading.Event(), threading.Event()

    def work():
        return plo.ops.matmul(x, x), plo.ops.conv2d(x, x)

    thread = threading.Thread(target=lambda: (work(), used.set(), leave.wait(60)))
    thread.start()
    assert used.wait(60)
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        leave.set()
        thread.join()
        time.sleep(0.2)  # A thread's C++ objects die after Python has let go of it.
        product, convolved = work()
    plo.empty_cache()
    graph.replay()
    assert (product == 8).all() and (convolved == 512).all()


def test_a_host_feed_is_refused_in_a_capture(program):
    y = plo.ops.elementwise_add(plo.data("a", [1]), plo.data("b", [1]))
    a, graph = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(RuntimeError, match="cannot capture a copy from the host"):
            plo.Executor(GPU).run(program, {"a": a, "b": [1]}, y, None, False)
        out = a + 1
    graph.replay()
    assert out == 2
