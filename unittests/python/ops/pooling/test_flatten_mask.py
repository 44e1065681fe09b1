"""Indices over the whole tensor."""

import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits, runner
from samples import noise


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_flatten_mask(place, rank, column_major):
    x = noise(2, 3, *(4, 5, 3)[:rank])
    mask = getattr(plo.ops, f"max_pool{rank}d_with_index")(
        x, ksize=2, paddings=2, mask_dtype="int64"
    ).mask
    expected = plo.conventions.convert_mask(
        mask, x.shape, "plo", "onnx", storage_order=column_major
    )
    assert_same_bits(
        runner("flatten_mask", place, mask, {"column_major": column_major}, None, x)()[0], expected
    )
