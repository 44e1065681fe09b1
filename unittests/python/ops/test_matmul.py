"""The matrix product, against NumPy."""

import numpy as np
import pytest

from harness import assert_rounds_to, differentiate, kernels_on, under_each_kernel
from operands import every_float, noise_and_exact, rounded_twice, sum_to

PRODUCTS = [
    ((3, 4), (4, 5)),
    ((70, 300), (300, 210)),
    ((1, 520), (520, 33)),
    ((4,), (4,)),
    ((4,), (2, 4, 5)),
    ((2, 3, 4), (4,)),
    ((2, 3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((2, 6, 3, 4), (2, 6, 4, 5)),
    ((2, 1, 3, 3, 4), (4, 1, 4, 5)),
    ((0, 4), (4, 5)),
    ((3, 0), (0, 5)),
    ((0, 3, 4), (1, 4, 5)),
    ((3, 4), (0, 4, 5)),
]


def product_and_gradients(a, b, weights):
    left, right = (a[None] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    weights = weights.reshape((left @ right).shape)
    gradients = weights @ right.swapaxes(-1, -2), left.swapaxes(-1, -2) @ weights
    return [
        np.asarray(a @ b),
        sum_to(gradients[0], left.shape).reshape(a.shape),
        sum_to(gradients[1], right.shape).reshape(b.shape),
    ]


@every_float
@pytest.mark.parametrize(
    "turns", [(False, False), (True, False), (False, True), (True, True)], ids=str
)
def test_matmul_on_every_kernel(place, dtype, turns):
    def turn(array, index):
        return array.swapaxes(-1, -2) if turns[index] and array.ndim > 1 else array

    attrs = {"transpose_X": turns[0], "transpose_Y": turns[1], "alpha": 0.5}
    for shapes in PRODUCTS:
        (x, a), (y, b) = noise_and_exact(shapes[0], dtype), noise_and_exact(shapes[1], dtype, 1)
        upstream, weights = noise_and_exact(np.shape(a @ b), dtype, 2)
        expected, sizes = (
            product_and_gradients(a, b, weights),
            product_and_gradients(*map(np.abs, (a, b, weights))),
        )
        # The products of a broadcast batch are stored before they are summed.
        slack = rounded_twice(dtype) if a.shape[:-2] != b.shape[:-2] else 1
        run = differentiate("matmul", place, [turn(x, 0), turn(y, 1)], attrs, upstream)
        for op in ("matmul", "matmul_grad"):
            results = dict(under_each_kernel(op, place, run))
            assert list(results) == kernels_on(op, place)
            for kernel, (out, *gradients) in results.items():
                assert_rounds_to(out, expected[0] / 2, sizes[0], (kernel, shapes))
                for i, gradient in enumerate(gradients):
                    assert_rounds_to(
                        turn(gradient, i),
                        expected[i + 1] / 2,
                        sizes[i + 1] * slack,
                        (kernel, shapes),
                    )
