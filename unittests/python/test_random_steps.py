"""A main program's random ops draw new numbers in each run; a startup program's never do."""

import copy
from pathlib import Path

import numpy as np
import pytest

import networks
import paddle_lite_ops as plo

DATA = Path(__file__).parent / "data"
CPU = plo.CPUPlace()


def noisy(op="uniform_random", seed=0):
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        noise = getattr(plo.ops, op)(shape=[64], seed=seed, name="noise")
        weight = plo.create_parameter([64], name="w")
        plo.optimizer.SGD(1).minimize(plo.ops.mean(plo.ops.elementwise_mul(weight, noise)))
    return main, startup


def draws(place, main, scope, count):
    return [plo.Executor(place).run(main, {}, "noise", scope)[0].tolist() for _ in range(count)]


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("op", ["uniform_random", "gaussian_random"])
def test_each_run_draws_anew_and_the_startup_program_begins_again(place, op, seed):
    main, startup = noisy(op, seed)
    scope = networks.started(place, startup)
    weights, first = scope["w"], draws(place, main, scope, 50)
    correlations = np.corrcoef(first)[np.triu_indices(50, 1)]
    assert np.abs(correlations).max() < 0.6 and abs(correlations.mean()) < 0.02
    assert scope["@random_step"].tolist() == [50]
    plo.Executor(place).run(startup, scope=scope)
    np.testing.assert_array_equal(scope["w"], weights)
    assert draws(place, main, scope, 50) == first


def test_the_numbers_do_not_depend_on_the_device_or_on_what_is_fetched(place, program):
    plo.ops.uniform_random(shape=[64], name="noise")
    scope = plo.Scope()
    plo.Executor(place).run(program, scope=scope)
    assert draws(place, program, scope, 2) == draws(CPU, program, plo.Scope(), 3)[1:]


def test_a_resumed_run_and_a_snapshot_go_on_where_they_were(place, tmp_path):
    main, startup = noisy()
    scope, resumed = networks.started(place, startup), plo.Scope()
    draws(place, main, scope, 3)
    plo.save(main, tmp_path / "model", scope=scope)
    snapshot, expected = copy.copy(scope), draws(place, main, scope, 3)
    assert draws(place, main, snapshot, 3) == expected
    assert draws(place, plo.load(tmp_path / "model", resumed), resumed, 3) == expected
    np.testing.assert_array_equal(resumed["w"], scope["w"])


def test_a_version_1_file_starts_at_0_in_any_scope(place):
    scope = plo.Scope()
    scope["@random_step"] = np.array([9])
    program = plo.load(DATA / "format-1-bfloat16.safetensors", scope)
    first, second = draws(place, program, scope, 2)
    released = [-0.2615516483783722, -0.702375590801239, -0.5203018188476562, -0.1949823498725891]
    assert first == released != second


def test_a_startup_program_is_one_after_a_clone_or_a_save(tmp_path):
    _, startup = noisy()
    weights = networks.started(CPU, startup)["w"]
    plo.save(startup, tmp_path / "startup", scope=plo.Scope())
    scope = plo.Scope()
    for program in (startup.clone(), plo.load(tmp_path / "startup", scope)) * 2:
        plo.Executor().run(program, scope=scope)
        assert list(scope) == ["w"]
        np.testing.assert_array_equal(scope["w"], weights)


def test_a_step_can_be_given(program):
    plo.ops.uniform_random(shape=[64], seed=5, name="noise")
    at_once = [plo.ops.uniform_random(np.array([n]), shape=[64], seed=5).tolist() for n in range(3)]
    assert draws(CPU, program, plo.Scope(), 3) == at_once
    with pytest.raises(ValueError, match="Step must have one element"):
        plo.ops.uniform_random(np.array([1, 2]), shape=[1])


def test_a_plugin_without_a_step_gets_new_seeds(library, program):
    plo.load_op_library(library("seeded_ops"))
    plo.ops.seeded__seed(seed=5, name="noise")
    seeds = [seed for (seed,) in draws(CPU, program, plo.Scope(), 20)]
    assert seeds[0] == 5 and len(set(seeds)) == 20

    bridge = pytest.importorskip("paddle_lite_ops.torch")
    module = bridge.ProgramModule(program, "noise", plo.Scope())
    assert [int(module()) for _ in range(20)] == seeds


def test_a_module_draws_what_an_executor_would(torch_device):
    import torch

    from paddle_lite_ops.torch import ProgramModule

    main, startup = noisy()
    expected = draws(CPU, main, networks.started(CPU, startup), 5)
    scope = networks.started(CPU, startup)
    module = ProgramModule(main, "noise", scope).to(torch_device)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    assert [call().tolist() for call in (module, module, compiled, compiled)] == expected[:4]
    assert not module.state_dict()
    assert draws(CPU, main, scope, 1) == expected[4:]


def test_a_call_from_pytorch_follows_its_generator_unless_it_has_a_seed(torch_device):
    import torch

    from paddle_lite_ops.torch import ops

    def two(**attrs):
        torch.manual_seed(1)
        return [ops.uniform_random(shape=[8], device=torch_device, **attrs).tolist() for _ in "ab"]

    assert two() == two() and two()[0] != two()[1]
    assert two(seed=5) == [plo.ops.uniform_random(np.array([0]), shape=[8], seed=5).tolist()] * 2


def test_checkpointing_repeats_a_modules_numbers(program):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    from paddle_lite_ops.torch import ProgramModule

    y = plo.ops.elementwise_mul(plo.data("x", [8]), plo.ops.uniform_random(shape=[8]))
    module, x = ProgramModule(program, y, plo.Scope()), torch.ones(8, requires_grad=True)
    first, second = (checkpoint(module, x, use_reentrant=False) for _ in range(2))
    assert not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
