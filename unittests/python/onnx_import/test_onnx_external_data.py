"""Where a model's external data may lie, and how much of it is read."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from onnx_graphs import make_model
from paddle_lite_ops.onnx import backend

WEIGHTS = np.float32([1, 2, 3, 4, 5, 6, 7])


def write_model(path, element=TensorProto.FLOAT, **entries):
    """It gives three external numbers."""
    model = make_model("() => (y) { y = Cast <to = 1> (w) }", 21)
    tensor = model.graph.initializer.add(name="w", dims=[3], data_type=element)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


def numbers_of(path):
    return backend.run_model(path, []).y.tolist()


@pytest.mark.parametrize("length", [{}, {"length": 0}, {"length": 12}])
@pytest.mark.parametrize("first", [0, 2, 4])
def test_the_shape_says_how_much_to_read(tmp_path, first, length):
    WEIGHTS.tofile(tmp_path / "data")
    path = write_model(tmp_path / "model.onnx", location="data", offset=4 * first, **length)
    assert numbers_of(path) == WEIGHTS[first : first + 3].tolist()


@pytest.mark.parametrize(
    ("element", "content", "expected"),
    [
        (TensorProto.UINT4, [0x21, 3], [1, 2, 3]),
        (TensorProto.UINT8, [0x21, 3, 0], [33, 3, 0]),
        (TensorProto.BOOL, [1, 0, 1, 1], [1, 0, 1]),
    ],
)
def test_small_elements(tmp_path, element, content, expected):
    (tmp_path / "data").write_bytes(bytes(content))
    assert numbers_of(write_model(tmp_path / "model.onnx", element, location="data")) == expected


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 20}, "is truncated: it has 28 of 32 bytes"),
        ({"offset": 20, "length": 12}, "is truncated: it has 28 of 32 bytes"),
        ({"length": 16}, r"does not fit float32\[3\]: its length is 16, not 12"),
        ({"location": "da\0ta"}, "is no file's name"),
        ({"location": "loop"}, "is missing from"),
    ],
)
def test_data_that_cannot_be_read(tmp_path, entries, message):
    WEIGHTS.tofile(tmp_path / "data")
    (tmp_path / "loop").symlink_to("loop")
    path = write_model(tmp_path / "model.onnx", **{"location": "data"} | entries)
    with pytest.raises(ValueError, match=f"the external data of 'w', .* {message}"):
        numbers_of(path)


@pytest.fixture
def linked(tmp_path):
    """Gives the path of a model that is a link into blobs/, and whose data is a link to a file."""

    def function(target, location="data"):
        snapshot = tmp_path / "snapshots/main"
        for path in (tmp_path / target, tmp_path / "blobs/model", snapshot / "deep/data"):
            path.parent.mkdir(parents=True, exist_ok=True)
        WEIGHTS.tofile(tmp_path / target)
        write_model(tmp_path / "blobs/model", location=location)
        (snapshot / "model.onnx").symlink_to("../../blobs/model")
        (snapshot / "data").symlink_to(f"../../{target}")
        (snapshot / "deep/data").symlink_to("../data")
        return snapshot / "model.onnx"

    return function


@pytest.mark.parametrize("location", ["data", "deep/data"])
@pytest.mark.parametrize("target", ["blobs/weights", "snapshots/main/own/weights"])
def test_links_may_lead_beside_the_models_file_or_under_its_folder(linked, target, location):
    assert numbers_of(linked(target, location)) == [1, 2, 3]


def test_the_models_folder_may_be_a_link(linked, tmp_path):
    (tmp_path / "latest").symlink_to(linked("blobs/weights").parent)
    assert numbers_of(tmp_path / "latest/model.onnx") == [1, 2, 3]


@pytest.mark.parametrize(
    ("target", "location"),
    [
        ("secret", "data"),
        ("secret", "../../secret"),
        ("blobs/below/weights", "data"),
        ("blobs2/weights", "data"),
        ("snapshots/main2/weights", "data"),
        ("blobs/weights", "{root}/blobs/weights"),
    ],
)
def test_links_may_lead_nowhere_else(linked, tmp_path, target, location):
    with pytest.raises(ValueError, match="is outside the model's folder, and not beside the file"):
        numbers_of(linked(target, location.format(root=tmp_path)))


def test_a_model_that_is_no_link_gets_no_second_folder(linked):
    path = linked("blobs/weights")
    content = path.read_bytes()
    path.unlink()
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"is outside the model's folder$"):
        numbers_of(path)


def test_a_constant_nodes_data(tmp_path):
    WEIGHTS.tofile(tmp_path / "data")
    path = write_model(tmp_path / "model.onnx", location="data", offset=4)
    model = onnx.load(path, load_external_data=False)
    tensor = model.graph.initializer.pop()
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["w"], value=tensor))
    path.write_bytes(model.SerializeToString())
    assert numbers_of(path) == [2, 3, 4]
