"""Work on several streams and threads gives what it would on one."""

import threading

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import networks
import paddle_lite_ops as plo

pytestmark = pytest.mark.gpu
GPU = plo.CUDAPlace(0)
PER_THREAD = 2


def stall(stream=None):
    """For about 0.1 s, so that a missing wait shows."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)


def on_a_thread(work):
    outcome = []

    def attempt():
        try:
            outcome.append(work())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    return outcome[0]


def descending():
    """Gives w, which each step lowers by 1, and the test clone."""
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        weight = plo.create_parameter([1], "float32", "w", 0)
        plo.optimizer.SGD(1).minimize(plo.ops.mean(weight, name="y"))
    return main, main.clone(for_test=True), networks.started(GPU, startup)


@pytest.mark.parametrize("explicit", [False, True])
def test_record_stream_protects_a_result(explicit):
    x, side = torch.ones(1 << 20, device="cuda"), torch.cuda.Stream()
    for _ in range(2):  # The first round loads the kernels, which waits for the device.
        seen = torch.zeros_like(x)
        out = plo.ops.relu(x, stream=torch.cuda.Stream() if explicit else None)
        side.wait_stream(torch.cuda.current_stream())
        stall(side)
        with torch.cuda.stream(side):
            seen.copy_(out)
        out.record_stream(side)
        del out
        _later = [plo.ops.scale(x, scale=7) for _ in range(4)]
        torch.cuda.synchronize()
        assert (seen == 1).all()


@pytest.mark.parametrize("reader", ["default", "side", "per thread"])
@pytest.mark.parametrize("writer", ["default", "side", "per thread"])
def test_an_update_waits_for_readers_and_they_for_it(reader, writer):
    main, test, scope = descending()
    streams = [
        {"default": None, "side": torch.cuda.Stream(), "per thread": PER_THREAD}[name]
        for name in (reader, writer)
    ]
    executor, results = plo.Executor(GPU), []
    for round in range(4):
        stall(streams[round % 2] if streams[round % 2] != PER_THREAD else None)
        results += executor.run(test, {}, "y", scope, False, stream=streams[0])
        on_a_thread(lambda: executor.run(main, {}, [], scope, stream=streams[1]))
    assert [result.numpy().item() for result in results] == [0, -1, -2, -3]


def test_a_replaced_value_is_not_reused_under_a_reader():
    _, test, scope = descending()
    side, executor = torch.cuda.Stream(), plo.Executor(GPU)
    for number in range(3):
        scope["w"] = torch.full([1], float(number), device="cuda")
        stall(side)
        (result,) = executor.run(test, {}, "y", scope, False, stream=side)
        del scope["w"]
        _later = [torch.full([1], 9.0, device="cuda") for _ in range(8)]
        assert result.numpy() == number


def test_the_per_thread_stream_follows_pytorchs_and_is_followed():
    with torch.cuda.stream(torch.cuda.Stream()):
        for number in range(2):
            stall()
            x = torch.full([1 << 20], float(number), device="cuda")
            assert (plo.ops.relu(x, stream=PER_THREAD) == number).all()


@pytest.mark.parametrize("size", [16, 1 << 22])
def test_a_host_feed_may_change_once_the_run_returns(program, size):
    y, side = plo.ops.relu(plo.data("x", [size])), torch.cuda.Stream()
    for _ in range(2):
        x = np.ones(size, "float32")
        stall(side)
        (result,) = plo.Executor(GPU).run(program, {"x": x}, y, None, False, stream=side)
        x[:] = 5
        assert (result.numpy() == 1).all()


def test_a_training_step_only_queues_work():
    main, startup = networks.classifier(plo.optimizer.Adam())
    scope = networks.started(GPU, startup)
    networks.train(GPU, main, scope, range(1))
    stall()
    plo.Executor(GPU).run(main, networks.batch(1), "loss", scope, False)
    assert not torch.cuda.current_stream().query()


@pytest.fixture
def label(program):
    loss = plo.ops.softmax_with_cross_entropy(plo.data("x", [1, 3]), plo.data("y", [1], "int64"))
    executor = plo.Executor(GPU)
    return lambda y: executor.run(program, {"x": [[0, 0, 0]], "y": [y]}, loss, None, False)[0]


def test_a_bad_label_is_reported_to_its_own_thread_once(label):
    bad = label(7)
    torch.cuda.synchronize()
    assert isinstance(on_a_thread(lambda: label(1).numpy()), np.ndarray)
    with pytest.raises(ValueError, match=r"Label must be .* got 7"):
        bad.numpy()
    assert np.isfinite(label(1).numpy())


def test_the_bad_label_of_a_thread_that_has_ended_goes_with_its_result(label):
    bad = on_a_thread(lambda: label(7))
    stall()
    assert np.isfinite(label(1).numpy())
    with pytest.raises(ValueError, match="got 7"):
        bad.numpy()


def test_a_backward_pass_reports_no_bad_label_to_others():
    from paddle_lite_ops.torch import ops

    def step(y):
        x = torch.zeros(1, 3, device="cuda", requires_grad=True)
        loss = ops.softmax_with_cross_entropy(x, torch.tensor([y], device="cuda"))
        loss.sum().backward()
        return x.grad.sum().item()

    on_a_thread(lambda: step(7))
    assert abs(step(1)) < 1e-6
