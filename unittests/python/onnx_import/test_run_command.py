"""`plo run`."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import paddle_lite_ops as plo
from onnx_graphs import make_model
from paddle_lite_ops import _cli, _core
from samples import noise

X, FILTER = noise(2, 3, 6, 6), noise(4, 3, 3, 3)
EXPECTED = np.maximum(plo.ops.conv2d(X, FILTER), 0)


def network():
    return make_model("(float[n, 3, 6, 6] x) => (y) { c = Conv(x, w)  y = Relu(c) }", w=FILTER)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "model.onnx")
    np.save("x.npy", X)
    # With a training step, which the command must leave out.
    program, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(program, startup):
        filter = plo.create_parameter(FILTER.shape, initializer=FILTER)
        y = plo.ops.relu(plo.ops.conv2d(plo.data("x", [None, 3, 6, 6]), filter), name="y")
        plo.optimizer.SGD(0.1).minimize(
            plo.ops.mean(plo.ops.elementwise_mul(y, plo.data("label", [1])))
        )
    plo.Executor().run(startup, scope=scope)
    plo.save(program, "saved", y, scope)
    plo.save(program, "nameless", scope=scope)


@pytest.fixture
def command(capsys, monkeypatch):
    """Gives the status, what was printed, and the errors."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda line: (_cli.main(["run", *line.split()]), *capsys.readouterr())


@pytest.mark.parametrize("model", ["model.onnx", "saved"])
def test_it_writes_the_outputs_and_a_profile(command, place, model):
    gpu = place != plo.CPUPlace()
    status, printed, _ = command(
        f"{model} --input x=x.npy --output out/new --profile" + " --gpu" * gpu
    )
    assert (status, printed.splitlines()[0]) == (0, "y: float32[2, 4, 4, 4] -> out/new/y.npy")
    np.testing.assert_allclose(np.load("out/new/y.npy"), EXPECTED, atol=1e-5)
    rows = re.findall(r"(?m)^ +\d+  (\w*conv2d) +(\w+) +([\d.]+) +[\d.]+%$", printed)
    assert len(rows) == 2  # The step, and the total of its kind.
    op, kernel, milliseconds = rows[0]
    assert kernel in [one for one in plo.kernels(op) if one.device == ("CUDA" if gpu else "CPU")]
    assert float(milliseconds) > 0


def test_without_a_folder_it_prints_the_first_values(command):
    status, printed, _ = command("model.onnx --input x=x.npy")
    head, values = printed.split("] ")
    assert (status, head) == (0, "y: float32[2, 4, 4, 4")
    np.testing.assert_allclose(np.float32(values.split()[:-1]), EXPECTED.flat[:6], atol=1e-4)


def test_any_name_gives_a_file_of_its_own_inside_the_folder(command):
    model = make_model("(bfloat16[2] x) => (a, b) { a = Relu(x)  b = Neg(x) }")
    for node, output, name in zip(
        model.graph.node, model.graph.output, ["../a/b", "..:a:b"], strict=True
    ):
        node.output[0] = output.name = name
    onnx.save(model, "names.onnx")
    np.save("half.npy", np.array([1, -2], ml_dtypes.bfloat16))
    assert command("names.onnx --input x=half.npy --output out")[0] == 0
    files = sorted(Path("out").iterdir())
    assert [np.load(one).view(ml_dtypes.bfloat16).tolist() for one in files] == [[1, 0], [-1, 2]]


def write_bad_files():
    Path("empty.onnx").touch()
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:200])
    Path("cut").write_bytes(Path("saved").read_bytes()[:200])
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:200])
    Path("text.onnx").write_text("<html>Not found</html>\n")
    onnx.save(
        network(), "alone.onnx", save_as_external_data=True, location="data", size_threshold=0
    )
    Path("data").unlink()
    onnx.save(make_model("(float[2] x) => (y) { y = Det(x) }"), "det.onnx")
    onnx.save(
        make_model("(float[n, c, h] x) => (y) { y = MaxPool <kernel_shape = [9]> (x) }"),
        "open.onnx",
    )
    for name, array in {
        "wide": X.astype("float64"),
        "small": X[0],
        "objects": np.array([None]),
    }.items():
        np.save(name, array)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("empty.onnx", "cannot load 'empty.onnx': it is empty"),
        ("cut.onnx", "cannot load 'cut.onnx': it is truncated or damaged"),
        ("text.onnx", "cannot load 'text.onnx': it is not an ONNX model"),
        ("x.npy", "cannot load 'x.npy': it is not an ONNX model"),
        ("cut", "'cut': it is truncated"),
        ("absent.onnx", "No such file or directory: 'absent.onnx'"),
        (".", "Is a directory"),
        ("alone.onnx", "the external data of 'w', 'data', is missing"),
        ("det.onnx", "not supported: Det at node 0"),
        ("nameless", "names no outputs"),
        ("open.onnx --input x=small.npy", "X must be large enough"),
        *(
            (f"{model} {options}", message)
            for model in ("model.onnx", "saved")
            for options, message in [
                ("", "the model needs the input 'x' (float32[?, 3, 6, 6])"),
                (
                    "--input z=x.npy",
                    "the model has no input 'z'; it takes 'x' (float32[?, 3, 6, 6])",
                ),
                ("--input x=wide.npy", "the input 'x' must have the dtype float32, got float64"),
                ("--input x=small.npy", "'x' must have the shape [?, 3, 6, 6], got [3, 6, 6]"),
            ]
        ),
        ("model.onnx --input x.npy", "--input must be NAME=FILE, got 'x.npy'"),
        ("model.onnx --input x=x.npy --input x=x.npy", "the input 'x' is given twice"),
        ("model.onnx --input x=absent.npy", "No such file or directory: 'absent.npy'"),
        *(
            (f"model.onnx --input x={file}", f"'{file}' is not a whole .npy file")
            for file in ("cut.npy", "empty.onnx", "text.onnx", "objects.npy")
        ),
        ("model.onnx --input x=x.npy --output x.npy", "File exists: 'x.npy'"),
    ],
)
def test_a_mistake_gives_one_line(command, line, message):
    write_bad_files()
    status, printed, errors = command(line)
    assert (status, printed, errors.count("\n")) == (1, "", 1)
    assert errors.startswith("plo: ")
    assert message in errors


@pytest.mark.skipif(_core.gpu_count() > 0, reason="there is a GPU")
def test_it_does_not_fall_back_to_the_cpu(command):
    status, printed, errors = command("model.onnx --input x=x.npy --gpu")
    assert (status, printed) == (1, "")
    assert errors.startswith("plo: no GPU can be used")


def test_as_a_process():
    write_bad_files()
    for model, status, lines in (("model.onnx", 0, 0), ("cut.onnx", 1, 1)):
        line = [sys.executable, "-m", "paddle_lite_ops", "run", model, "--input", "x=x.npy"]
        result = subprocess.run(line, capture_output=True, text=True)
        assert (result.returncode, len(result.stderr.splitlines())) == (status, lines)
