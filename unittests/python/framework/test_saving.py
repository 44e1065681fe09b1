"""save and load."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import networks
import paddle_lite_ops as plo
from harness import DATA, assert_same_bits
from paddle_lite_ops._graph import _description, _file_format
from samples import FLOATS, INTEGERS

CPU = plo.CPUPlace()


def assert_same_values(scope, expected):
    assert sorted(scope) == sorted(expected)
    for name, value in expected.items():
        assert_same_bits(scope[name], value, name)


def one_weight(value):
    program, scope = plo.Program(), plo.Scope()
    with plo.program_guard(program, plo.Program()):
        plo.ops.relu(plo.create_parameter(np.shape(value), "float64", "w"), name="y")
    scope["w"] = np.asarray(value, np.float64)
    return program, scope


@pytest.fixture
def saved(tmp_path):
    program, scope = one_weight([1, 2, 3])
    plo.save(program, tmp_path / "model", "y", scope)
    return tmp_path / "model"


@pytest.mark.parametrize(
    "optimizer",
    [plo.optimizer.Adam(0.01, 0.01), plo.optimizer.Momentum(0.01)],
    ids=["adam", "momentum"],
)
def test_a_run_resumed_in_a_new_process_gives_the_same_bits(place, optimizer, tmp_path):
    main, startup = networks.classifier(optimizer, seed=3)
    scope, path = networks.started(place, startup), tmp_path / "checkpoint"
    networks.train(place, main, scope, range(5))
    plo.save(main, path, scope=scope)
    networks.train(place, main, scope, range(5, 10))
    device = "cuda" if isinstance(place, plo.CUDAPlace) else "cpu"
    subprocess.run([sys.executable, networks.__file__, path, device, "5", "10"], check=True)
    resumed = plo.Scope()
    plo.load(path, resumed)
    assert_same_values(resumed, scope)


def test_all_of_a_program_survives(tmp_path):
    main, startup = networks.classifier(plo.optimizer.Adam(), seed=-9)
    main.var("logits.bias").stop_gradient = True
    with plo.program_guard(main):
        plo.ops.fill_any_like(main.var("logits"), value=-np.inf, dtype="float16", name="grün/∞")
        plo.ops.assign_value(shape=[2], values=[np.nan, 0.1])
    scope = networks.started(CPU, startup)
    plo.save(main, tmp_path / "model", ["logits", "grün/∞"], scope)
    loaded = plo.load(tmp_path / "model", plo.Scope())
    assert (str(loaded), str(loaded.clone(for_test=True))) == (
        str(main),
        str(main.clone(for_test=True)),
    )
    assert [variable.name for variable in loaded.outputs] == ["logits", "grün/∞"]
    for listed in (lambda program: program.inputs, plo.Program.parameters):
        assert repr(listed(loaded)) == repr(listed(main))
    assert (loaded.random_seed, loaded.var("logits.bias").stop_gradient, main.outputs) == (
        -9,
        True,
        [],
    )
    assert __file__.encode() not in (tmp_path / "model").read_bytes()

    plo.save(startup, tmp_path / "startup", scope=plo.Scope())
    assert_same_values(networks.started(CPU, plo.load(tmp_path / "startup", plo.Scope())), scope)


def test_values_of_every_dtype_and_order_survive(program, tmp_path):
    scope, loaded = plo.Scope(), plo.Scope()
    for dtype in [*FLOATS, *INTEGERS, np.dtype(bool)]:
        for shape in [(), (0, 2), (2, 3, 4)]:
            value = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
            value = np.moveaxis(value, -1, 1) if len(shape) == 3 else value
            program.global_block().create_var(
                f"{dtype}{shape}", value.shape, dtype, persistable=True
            )
            scope[f"{dtype}{shape}"] = value
    plo.save(program, tmp_path / "model", scope=scope)
    plo.load(tmp_path / "model", loaded)
    assert_same_values(loaded, scope)


def test_a_loaded_network_can_be_trained_further(tmp_path):
    main, startup = networks.classifier(plo.optimizer.SGD(0))
    plo.save(main.clone(for_test=True), tmp_path / "model", scope=networks.started(CPU, startup))
    scope, resets = plo.Scope(), plo.Program()
    loaded = plo.load(tmp_path / "model", scope)
    before = dict(scope)
    with plo.program_guard(loaded, resets):
        plo.optimizer.Adam(0.01).minimize(loaded.var("loss"))
    plo.Executor().run(resets, scope=scope)
    assert_same_values({name: scope[name] for name in before}, before)
    losses = networks.train(CPU, loaded, scope, range(30))
    assert losses[-1] < 0.7 * losses[0]


def test_the_version_1_file_opens_and_goes_on_training(place):
    """The file never changes. It holds networks.classifier with Adam, after three steps."""
    scope, expected = plo.Scope(), json.loads((DATA / "format-1.json").read_text())
    program = plo.load(DATA / "format-1.safetensors", scope)
    assert [variable.name for variable in program.outputs] == ["logits", "loss"]
    assert (program.random_seed, len(program.parameters()), len(scope)) == (1, 8, 42)
    (logits,) = plo.Executor(place).run(
        program.clone(for_test=True), expected["feed"], "logits", scope
    )
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)
    losses = [
        plo.Executor(place).run(program, expected["feed"], "loss", scope)[0] for _ in range(3)
    ]
    np.testing.assert_allclose(losses, expected["losses"], rtol=1e-4)


def test_seeds_keep_their_streams():
    scope = networks.started(CPU, networks.classifier(plo.optimizer.SGD(0), seed=1)[1])
    expected = json.loads((DATA / "format-1.json").read_text())["first values"]
    for name, values in expected.items():
        np.testing.assert_allclose(scope[name].ravel()[:3], values, rtol=2e-7)


def test_other_tools_can_read_the_weights(saved):
    assert safetensors.numpy.load_file(saved)["w"].tolist() == [1, 2, 3]


def test_loading_never_silently_replaces_a_value(saved):
    scope = plo.Scope()
    plo.load(saved, scope)
    plo.load(saved, scope)
    scope["w"] = [1.0, 2.0, 4.0]
    with pytest.raises(ValueError, match=r"already has another value for 'w'.*overwrite=True"):
        plo.load(saved, scope)
    assert scope["w"].tolist() == [1, 2, 4]
    plo.load(saved, scope, overwrite=True)
    assert scope["w"].tolist() == [1, 2, 3]


def refusal(path, content):
    path.write_bytes(content)
    scope = plo.Scope()
    with pytest.raises(ValueError, match=re.escape(f"load: cannot open {str(path)!r}: ")) as caught:
        plo.load(path, scope)
    assert not scope
    return str(caught.value)


def test_every_truncation_is_named(saved):
    content = saved.read_bytes()
    for length in range(len(content)):
        assert "it is truncated" in refusal(saved, content[:length])


def test_every_altered_byte_is_noticed(saved):
    content = saved.read_bytes()
    for at in range(len(content)):
        message = refusal(saved, content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert re.search("damaged|truncated|not a saved program|format version 3", message)
    assert "checksum does not match" in message
    assert "altered" in refusal(saved, content + b"more")


def test_foreign_and_newer_files_are_named(saved):
    newer = saved.read_bytes().replace(b'"version":"2"', b'"version":"3"')
    assert "format version 3, and this release reads up to 2" in refusal(saved, newer)
    assert "`save` did not write" in refusal(saved, safetensors.numpy.save({"w": np.ones(3)}))
    for content in (
        b"PK\x03\x04" + bytes(100),
        b'{"a":   {"json": "file"}}',
        Path(__file__).read_bytes(),
    ):
        assert "it is not a saved program" in refusal(saved, content)
    with pytest.raises(FileNotFoundError):
        plo.load(saved.with_name("absent"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda program: program["ops"][0].update(type="mylib__swish"), "needs ops that are not loaded: mylib__swish"),
        (lambda program: program["ops"][0]["attrs"].update(future=1), "there is no attribute 'future'"),
        (lambda program: program["ops"][0]["inputs"].update(X=["y"]), "variables are written once"),
        (lambda program: program["variables"][0].update(shape=[4]), "was declared with"),
        (lambda program: program.pop("variables"), "not one that this release can build"),
    ],
)  # fmt: skip
def test_a_sound_file_with_an_unsound_program(saved, change, message):
    program, scope = one_weight([1, 2, 3])
    description = _description.describe(program)
    change(description)
    assert message in refusal(saved, _file_format.encode(description, dict(scope)))


@pytest.mark.parametrize("killed", [False, True], ids=["no room", "killed"])
def test_a_save_that_fails_midway_leaves_the_earlier_file(saved, killed):
    before, (program, scope) = saved.read_bytes(), one_weight(np.zeros(100_000))
    if (child := os.fork()) == 0:
        # Past this limit a write fails, or with the default handler kills.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            plo.save(program, saved, scope=scope)
        except OSError as error:
            os._exit(7 if error.filename == str(saved) else 1)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (-signal.SIGXFSZ if killed else 7)
    assert saved.read_bytes() == before
    assert killed or list(saved.parent.iterdir()) == [saved]


def test_a_save_follows_a_link_and_keeps_the_mode(saved):
    saved.chmod(0o600)
    link = saved.with_name("latest")
    link.symlink_to(saved)
    program, scope = one_weight([5])
    plo.save(program, link, scope=scope)
    assert (link.is_symlink(), saved.stat().st_mode & 0o777) == (True, 0o600)
    assert safetensors.numpy.load_file(saved)["w"].tolist() == [5]


def test_what_cannot_be_saved(saved):
    before, (program, scope) = saved.read_bytes(), one_weight([5])
    with pytest.raises(ValueError, match="no value for 'w': set it, or run the startup program"):
        plo.save(program, saved, scope=plo.Scope())
    with pytest.raises(ValueError, match="save: a fetch: the program has no variable 'z'"):
        plo.save(program, saved, "z", scope)
    with pytest.raises(ValueError, match="path must name a regular file"):
        plo.save(program, saved.parent, scope=scope)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        plo.save(program, saved.parent / "absent/model", scope=scope)
    scope["w"] = [1.0, 2.0]
    with pytest.raises(ValueError, match=r"'w' must have the shape \(1,\)"):
        plo.save(program, saved, scope=scope)
    assert saved.read_bytes() == before
