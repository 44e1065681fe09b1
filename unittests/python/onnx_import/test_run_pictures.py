"""`plo run` on pictures."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image

from onnx_graphs import make_model
from paddle_lite_ops import _cli

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the output of a model of x, or else the error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Image.fromarray(PIXELS).save("photo.png")

    def function(line, declared="float[n, 3, h, w]", body="y = Identity(x)", **constants):
        onnx.save(make_model(f"({declared} x) => (y) {{ {body} }}", **constants), "model.onnx")
        status = _cli.main(["run", "model.onnx", "--output", "out", "--input", *line.split()])
        return capsys.readouterr().err if status else np.load("out/y.npy")

    return function


def drawn():
    return np.asarray(Image.open("out/y.png"))


def test_the_scaling_is_the_flags(run):
    np.testing.assert_allclose(run("x=photo.png")[0], PIXELS.transpose(2, 0, 1) / 255, 1e-6)
    line = "x=photo.png --scale 1/2 --mean 1,2,3 --std 4 --bgr --picture auto"
    expected = (PIXELS[..., ::-1] / 2 - [1, 2, 3]) / 4
    np.testing.assert_allclose(run(line)[0], expected.transpose(2, 0, 1), 1e-6)
    np.testing.assert_array_equal(drawn(), PIXELS)


def test_the_input_gives_the_layout_the_size_and_the_dtype(run):
    np.testing.assert_array_equal(
        run("x=photo.png --picture image", "uint8[1, h, w, 3]")[0], PIXELS
    )
    np.testing.assert_array_equal(drawn(), PIXELS)
    assert run("x=photo.png", "float16[1, 20, w]").shape == (1, 20, 8)
    assert run("x=photo.png --size 5x9").shape == (1, 3, 9, 5)


@pytest.mark.parametrize("declared", ["uint8[h, w, 3]", "float[3, h, w]"])
def test_three_axes_are_one_picture(run, declared):
    run("x=photo.png --picture auto", declared)
    np.testing.assert_array_equal(drawn(), PIXELS)


def test_classes_lie_where_the_inputs_channels_do(run):
    run("x=photo.png --picture auto", "float[1, h, w, 3]", "y = Concat <axis = 3> (x, x)")
    np.testing.assert_array_equal(drawn().any(-1), PIXELS.argmax(-1) > 0)
    assert run("x=photo.png", "float[n, 28, 28]").shape == (1, 28, 28)


def test_pictures_as_people_save_them(run):
    expected, picture, exif = run("x=photo.png"), Image.fromarray(PIXELS), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save("turned.PNG", exif=exif)
    picture.convert("RGBA").save("alpha.png")
    picture.quantize().save("palette.png")
    picture.save("misnamed.jpg", "PNG")
    picture.convert("CMYK").save("print.jpeg", quality=100)
    for name in ("turned.PNG", "alpha.png", "palette.png", "misnamed.jpg", "print.jpeg"):
        np.testing.assert_allclose(run(f"x={name}"), expected, atol=0.02 * ("jpeg" in name))
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(run("x=deep.png")[0], [expected[0, 0]] * 3)


def test_maps_and_classes(run):
    mean = run("x=photo.png --picture auto", body="y = ReduceMean(x, axes)", axes=np.int64([1]))[
        0, 0
    ]
    np.testing.assert_allclose(drawn(), (mean - mean.min()) / np.ptp(mean) * 255, atol=0.51)
    run("x=photo.png --picture classes")
    of_scores = drawn()
    assert len(np.unique(of_scores.reshape(-1, 3), axis=0)) == 3
    np.testing.assert_array_equal(of_scores.any(-1), PIXELS.argmax(-1) > 0)
    run("x=photo.png --picture auto", body="y = ArgMax <axis = 1, keepdims = 0> (x)")
    np.testing.assert_array_equal(drawn(), of_scores)


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("x=cut.png", {}, "cannot read 'cut.png': image file is truncated"),
        ("x=text.jpg", {}, "'text.jpg' is no PNG or JPEG"),
        ("x=absent.png", {}, "No such file"),
        ("z=photo.png", {}, "the model has no input 'z'; it takes 'x'"),
        ("x=photo.png --mean 1,2", {}, "one for each of 3 channels"),
        ("x=photo.png --std 0", {}, "must not be 0"),
        ("x=photo.png", {"declared": "float[n, 5]"}, "cannot take a picture: it is float32[?, 5]"),
        ("x=photo.png", {"declared": "float[n, 7, 8, 8]"}, "must have 1, 3 or 4 channels"),
        ("x=photo.png --scale 2", {"declared": "uint8[n, 3, h, w]"}, "leave out the scaling"),
        (
            "x=photo.png --picture auto",
            {"body": "y = Flatten(x)"},
            "needs an output of 3 or 4 axes",
        ),
    ],
)
def test_a_mistake_is_named(run, line, options, message):
    Path("cut.png").write_bytes(Path("photo.png").read_bytes()[:100])
    Path("text.jpg").write_text("no picture")
    error = run(line, **options)
    assert message in error and error.count("\n") == 1
