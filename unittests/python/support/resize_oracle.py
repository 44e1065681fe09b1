"""Each system's resizing of one axis as a dense matrix, written from its own description."""

import math
from fractions import Fraction

import numpy as np

F32 = np.float32


def triangle(t):
    return max(1 - abs(t), 0)


def keys(a):
    def kernel(t):
        t = abs(t)
        if t <= 1:
            return (a + 2) * t**3 - (a + 3) * t**2 + 1
        return a * (t**3 - 5 * t**2 + 8 * t - 4) if t < 2 else 0

    return kernel


def lanczos(lobes):
    return lambda t: np.sinc(t) * np.sinc(t / lobes) if abs(t) < lobes else 0


def filtered(size, positions, kernel, width=1.0, drop=False):
    """A position of None gives a row of zeros."""
    matrix, reach = np.zeros((len(positions), size)), math.ceil(5 * width) + 1
    for row, x in zip(matrix, positions, strict=True):
        if x is None:
            continue
        for j in range(math.floor(x) - reach, math.floor(x) + reach + 1):
            if 0 <= j < size or not drop:
                row[min(max(j, 0), size - 1)] += kernel((j - float(x)) / float(width))
        row /= row.sum()
    return matrix


def picked(size, cells):
    rows = [np.zeros(size) if j is None else np.eye(size)[min(max(j, 0), size - 1)] for j in cells]
    return np.array(rows)


def overlap(size, out):
    """Both axes are cut into size * out equal parts."""
    parts = np.repeat(np.eye(size), out, axis=0)
    return parts.reshape(out, size, size).mean(1)


def adaptive(size, out):
    return np.array(
        [np.eye(size)[o * size // out : -(-(o + 1) * size // out)].mean(0) for o in range(out)]
    )


def apply(matrices, x, first=2):
    for axis, matrix in enumerate(matrices, first):
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def paddle(size, out, method, corners, align_mode):
    step = F32(0) if out == 1 else F32(size - corners) / F32(out - corners)
    if method == "nearest":
        return picked(size, [int(float(step * F32(o)) + 0.5 * corners) for o in range(out)])
    centre = 0.5 * (not corners and (method == "bicubic" or align_mode == 0))
    positions = [float(step * F32(o + centre)) - centre for o in range(out)]
    return filtered(size, positions, keys(-0.75) if method == "bicubic" else triangle)


def tensorflow(size, out, method, corners=False, half=True, antialias=False):
    if method == "area":
        return overlap(size, out)
    step = F32(size - 1) / F32(out - 1) if corners and out > 1 else F32(size) / F32(out)
    scaled = [float(step * F32(o + 0.5 * half)) for o in range(out)]
    if method == "nearest":
        return picked(size, [math.floor(x + 0.5 * corners) for x in scaled])
    positions = [x - 0.5 * half for x in scaled]
    if method == "bicubic" and not antialias:
        positions = [round(x * 1024) / 1024 for x in positions]
    kernels = {"bilinear": triangle, "bicubic": keys(-0.5 if half else -0.75)}
    kernel = kernels.get(method) or lanczos(int(method[-1]))
    return filtered(size, positions, kernel, max(size / out, 1) if antialias else 1, half)


def onnx_position(o, size, out, scale, transformation, roi):
    half = Fraction(1, 2)
    if transformation == "tf_crop_and_resize":
        start, end = map(Fraction, roi)
        x = (size - 1) * (start + o * (end - start) / (out - 1) if out > 1 else (start + end) / 2)
        return x if 0 <= x <= size - 1 else None
    return {
        "half_pixel": (o + half) / scale - half,
        "pytorch_half_pixel": (o + half) / scale - half if out > 1 else 0,
        "half_pixel_symmetric": (size - out / scale) / 2 + (o + half) / scale - half,
        "asymmetric": o / scale,
        "tf_half_pixel_for_nn": (o + half) / scale,
        "align_corners": Fraction(o * (size - 1), max(out - 1, 1)),
    }[transformation]


def onnx(size, out, scale, attrs, roi=None):
    """In exact arithmetic; the scale is a Fraction."""
    transformation = attrs["coordinate_transformation_mode"]
    positions = [onnx_position(o, size, out, scale, transformation, roi) for o in range(out)]
    if attrs["mode"] == "nearest":
        rounded = {
            "floor": math.floor,
            "ceil": math.ceil,
            "round_prefer_ceil": lambda x: math.floor(x + Fraction(1, 2)),
            "round_prefer_floor": lambda x: math.ceil(x - Fraction(1, 2)),
        }[attrs["nearest_mode"]]
        return picked(size, [None if x is None else rounded(x) for x in positions])
    kernel = triangle if attrs["mode"] == "linear" else keys(attrs["cubic_coeff_a"])
    width = max(1 / scale, 1) if attrs["antialias"] else 1
    return filtered(size, positions, kernel, width, attrs["exclude_outside"])
