"""A main program's random ops draw new numbers in each run; a startup program's never do."""

import copy
from functools import partial

import numpy as np
import pytest

import networks
import paddle_lite_ops as plo
from harness import DATA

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
    assert len({int(module()) for _ in range(20)}) == 20


@pytest.mark.parametrize("seed", [0, 7])
def test_a_gradient_op_gets_the_seed_of_its_forward_op(library, program, seed):
    plo.load_op_library(library("seeded_ops"))
    x = plo.data("x", [1], "float64")
    outs = [plo.ops.seeded__scale(x, seed=seed) for _ in range(2)]
    fetches, scope = outs + [plo.gradients(out, x)[0] for out in outs], plo.Scope()
    program.random_seed = 3
    runs = np.array([plo.Executor().run(program, {"x": [1]}, fetches, scope) for _ in range(3)])
    np.testing.assert_array_equal(runs[:, :2], runs[:, 2:])
    assert len(np.unique(runs)) == (6 if seed == 0 else 3)


def assigning(op, *inputs, **attrs):
    """Adds an op that writes the persistable `target`."""
    block = plo.default_main_program().global_block()
    target = block.create_var("target", [64], "float32", persistable=True)
    block.append_op(op, {"X": inputs} if inputs else {}, {"Out": target}, attrs)


def test_a_program_that_only_assigns_does_not_reset_the_count():
    main, startup = noisy()
    scope, setter = networks.started(CPU, startup), plo.Program()
    with plo.program_guard(setter):
        assigning("fill_constant", shape=[64], value=1)
    first = draws(CPU, main, scope, 1)
    plo.Executor().run(setter, scope=scope)
    assert draws(CPU, main, scope, 1) != first


@pytest.mark.parametrize("role", ["main", "startup", "unstated"])
def test_a_program_that_writes_noise_to_the_scope_draws_by_its_role(role):
    program, scope = plo.Program(), plo.Scope()
    pair = {"main": (program, plo.Program()), "startup": (plo.Program(), program)}
    with plo.program_guard(*pair.get(role, [program])), plo.program_guard(program):
        assigning("uniform_random", shape=[64])
    first, second = (plo.Executor().run(program.clone(), {}, "target", scope)[0] for _ in "ab")
    assert (first == second).all() == (role != "main")


def test_a_module_follows_pytorchs_generator(torch_device):
    import torch

    from paddle_lite_ops.torch import ProgramModule

    main, startup = noisy(seed=7)
    module = ProgramModule(main, "noise", networks.started(CPU, startup)).to(torch_device)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)

    def three(call):
        torch.manual_seed(1)
        return [tuple(call().tolist()) for _ in range(3)]

    assert three(module) == three(module) == three(compiled) and len(set(three(module))) == 3
    assert not module.state_dict()
    noise = module.double()()
    assert (noise.dtype, noise.device.type) == (torch.float64, torch_device)


def test_a_call_from_pytorch_follows_its_generator_unless_it_has_a_seed(torch_device):
    import torch

    from paddle_lite_ops.torch import ops

    def two(**attrs):
        torch.manual_seed(1)
        return [ops.uniform_random(shape=[8], device=torch_device, **attrs).tolist() for _ in "ab"]

    assert two() == two() and two()[0] != two()[1]
    assert two(seed=5) == [plo.ops.uniform_random(np.array([0]), shape=[8], seed=5).tolist()] * 2


@pytest.mark.parametrize("compiled", [False, True])
def test_checkpointing_repeats_a_modules_numbers(program, compiled):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    from paddle_lite_ops.torch import ProgramModule

    y = plo.ops.elementwise_mul(plo.data("x", [8]), plo.ops.uniform_random(shape=[8]))
    module, x = ProgramModule(program, y, plo.Scope()), torch.ones(8, requires_grad=True)
    call = partial(checkpoint, module, use_reentrant=False)
    call = torch.compile(lambda x, call=call: call(x), backend="aot_eager") if compiled else call
    first, second = call(x), call(x)
    assert not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
