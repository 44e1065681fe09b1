"""What PyTorch cannot judge: Paddle's defaults, piled-up points, and points that are not finite."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import differentiate
from operands import channels_last, evaluate, noise_and_exact


def test_the_defaults_are_paddles(place):
    x = noise_and_exact((2, 3, 4, 5), "float64")[0]
    mirror = np.float64([[[-1, 0, 0], [0, 1, 0]]] * 2)

    def build(x, theta):
        grid = plo.ops.affine_grid(theta, output_shape=[2, 3, 4, 5])
        return [grid, plo.ops.grid_sampler(x, grid)]

    grid, out = evaluate(place, build, x, mirror)
    assert grid[1, 0, :, 0].tolist() == [1, 0.5, 0, -0.5, -1]
    np.testing.assert_allclose(out, x[..., ::-1], atol=1e-14)


@pytest.mark.parametrize("order", [np.asarray, channels_last])
@pytest.mark.parametrize("channels", [3, 32])
def test_a_cell_that_thousands_of_points_read_gets_all_their_gradients(place, order, channels):
    x = order(np.zeros((2, channels, 3, 3), "float32"))
    grid = np.full((2, 70, 71, 2), 5, "float32")
    grid[:, :3] = 0
    dy, exact = noise_and_exact((2, channels, 70, 71), "float32")
    _, dx, dgrid = differentiate("grid_sampler", place, [x, grid], {"padding_mode": "border"}, dy)()
    expected = np.zeros(x.shape)
    expected[..., 1, 1], expected[..., 2, 2] = (
        exact[:, :, :3].sum((2, 3)),
        exact[:, :, 3:].sum((2, 3)),
    )
    np.testing.assert_allclose(dx, expected, atol=3e-4)
    assert not dgrid.any()


def test_images_are_taken_in_turns(place):
    """Three images of 2^23 taps each are more than one turn holds."""
    x, dy = np.zeros((3, 1, 1, 2), "float32"), np.ones((3, 1, 512, 1024), "float32")
    grid = np.broadcast_to(np.float32([[-1, 0], [1, 0], [-1, 0]])[:, None, None], (3, 512, 1024, 2))
    dy *= np.float32([1, 2, 3]).reshape(3, 1, 1, 1)
    dx = differentiate("grid_sampler", place, [x, grid], {"mode": "bicubic"}, dy)()[1]
    assert (dx.reshape(3, 2) / 2**19).tolist() == [[1, 0], [0, 2], [3, 0]]


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("nan_policy", ["propagate", "ignore"])
def test_points_that_are_not_finite(place, mode, padding_mode, nan_policy):
    x = np.arange(1, 7, dtype="float32").reshape(1, 1, 2, 3)
    grid = np.float32([[[[np.nan, -1], [np.inf, -1], [-np.inf, -1], [1e30, -1], [0, -1]]]])
    attrs = {"mode": mode, "padding_mode": padding_mode, "nan_policy": nan_policy}
    out, dx, _ = differentiate(
        "grid_sampler", place, [x, grid], attrs, np.ones((1, 1, 1, 5), "f")
    )()
    lost = np.nan if nan_policy == "propagate" and mode != "nearest" else 0
    expected = [lost] * 3
    if mode != "bicubic" and padding_mode != "zeros":
        expected = [1, 3 if padding_mode == "border" else 1, 1]
    np.testing.assert_equal(out.ravel()[[0, 1, 2, 4]].tolist(), [*expected, 2])
    assert np.isfinite(out.ravel()[3]) and np.isfinite(dx).all()
