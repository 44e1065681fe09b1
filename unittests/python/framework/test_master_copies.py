"""16-bit parameters keep their small steps in a float32 copy."""

import ml_dtypes
import numpy as np
import pytest

import networks
import paddle_lite_ops as plo
from harness import DATA

OPTIMIZERS = {
    "sgd": lambda: plo.optimizer.SGD(1e-4, 0.5),
    "momentum": lambda: plo.optimizer.Momentum(1e-5, 0.5),
    "adam": lambda: plo.optimizer.Adam(1e-4, 0.5),
}


def descent(optimizer, dtype):
    """Four ones whose gradient is 0.25 in every dtype."""
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        optimizer.minimize(plo.ops.mean(plo.create_parameter([4], dtype, "w", 1)))
    return main, startup


def step(place, main, scope, count):
    for _ in range(count):
        plo.Executor(place).run(main, scope=scope)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_small_steps_add_up_as_in_float32(place, name, dtype):
    scopes = {}
    for one in (dtype, "float32"):
        main, startup = descent(OPTIMIZERS[name](), one)
        scopes[one] = networks.started(place, startup)
        step(place, main, scopes[one], 200)
    narrow, wide = scopes[dtype], scopes["float32"]
    assert "w.master" not in wide and (wide["w"] < 0.99).all()
    np.testing.assert_allclose(narrow["w.master"], wide["w"], rtol=1e-6)
    np.testing.assert_array_equal(narrow["w"], narrow["w.master"].astype(narrow["w"].dtype))


def test_the_copy_starts_as_the_parameter_and_is_saved(place, tmp_path):
    main, startup = descent(plo.optimizer.Adam(1e-4), "bfloat16")
    scope, resumed = networks.started(place, startup), plo.Scope()
    assert scope["w.master"].tolist() == [1] * 4
    step(place, main, scope, 5)
    plo.save(main, tmp_path / "model", scope=scope)
    step(place, plo.load(tmp_path / "model", resumed), resumed, 5)
    step(place, main, scope, 5)
    assert scope["w.master"].tolist() == resumed["w.master"].tolist() != [1] * 4


@pytest.mark.parametrize("started", [True, False])
def test_a_parameter_that_is_set_by_hand_wins(place, started, tmp_path):
    main, startup = descent(plo.optimizer.SGD(2**-10), "bfloat16")
    scope = networks.started(place, startup) if started else plo.Scope()
    scope["w"] = np.array([1, 2, -3, 0], ml_dtypes.bfloat16)
    plo.save(main, tmp_path / "model", scope=scope)
    step(place, main, scope, 2)
    assert scope["w.master"].tolist() == [value - 2**-11 for value in (1, 2, -3, 0)]


def test_two_optimizers_of_one_parameter_share_the_copy():
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        pairs = plo.append_backward(plo.ops.mean(plo.create_parameter([4], "float16", "w", 1)))
        for _ in range(2):
            plo.optimizer.SGD(2**-14).apply_gradients(pairs)
    scope = networks.started(plo.CPUPlace(), startup)
    step(plo.CPUPlace(), main, scope, 1)
    assert {name: value[0] for name, value in scope.items()} == {"w": 1, "w.master": 1 - 2**-15}


def test_a_version_1_file_gains_a_copy(place):
    """The file never changes. It holds four bfloat16 ones that each step lowers by 2^-12."""
    scope = plo.Scope()
    step(place, plo.load(DATA / "format-1-bfloat16.safetensors", scope), scope, 64)
    assert scope["w"].tolist() == [1 - 2**-6] * 4


def test_a_master_copy_is_for_16_bit_parameters():
    ones = np.ones(1, "float32")
    with pytest.raises(TypeError, match=r"sgd: Param must have .*float16.*got float32"):
        plo.ops.sgd(ones, ones, ones, ones)
