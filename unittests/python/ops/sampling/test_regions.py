"""What torchvision cannot judge: the other ways to give boxes, bad boxes, and `nms`."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits
from operands import channels_last, evaluate, noise_and_exact

X = noise_and_exact((3, 32, 9, 11), "float32")[0]
BOXES = np.float32([[1, 2, 8, 7], [-3, -2, 4.5, 20], [6, 1, 2, 5], [0, 0, 10, 8]])
IMAGES = np.array([0, 0, 2, 2])
BINS = {"pooled_height": 2, "pooled_width": 3}
both_ops = pytest.mark.parametrize(
    "op", [plo.ops.roi_align, plo.ops.roi_pool], ids=["align", "pool"]
)


def with_gradient(place, op, x, boxes, attrs=BINS, **more):
    def build(x, boxes, *others):
        out = op(x, boxes, **dict(zip(more, others, strict=True)), **attrs)
        return [out, *plo.gradients(plo.ops.reduce_sum(out, reduce_all=True), x)]

    return evaluate(place, build, x, boxes, *more.values())


def rows(images, boxes):
    return np.column_stack([images, boxes]).astype("float32")


@both_ops
def test_each_way_to_name_the_images_gives_the_same(place, op):
    expected = with_gradient(place, op, X, rows(IMAGES, BOXES))
    for more in ({"batchindices": IMAGES}, {"roislod": np.int32([0, 2, 2, 4])}):
        np.testing.assert_equal(with_gradient(place, op, X, BOXES, **more), expected)
    alone = with_gradient(place, op, X[2:], BOXES[2:].astype("float64"))
    np.testing.assert_equal(alone, [expected[0][2:], expected[1][2:]])
    attrs = BINS | {"data_format": "NHWC"}
    last = with_gradient(place, op, np.moveaxis(X, 1, -1), rows(IMAGES, BOXES), attrs)
    for actual, right in zip(last, expected, strict=True):
        np.testing.assert_allclose(np.moveaxis(actual, -1, 1), right, atol=1e-6)


@both_ops
def test_a_box_of_no_image_is_padding(place, op):
    boxes = rows([-1, *IMAGES], [[np.nan] * 4, *BOXES])
    (out, gradient), expected = (with_gradient(place, op, X, b) for b in (boxes, boxes[1:]))
    assert not out[0].any()
    np.testing.assert_equal([out[1:], gradient], expected)


@both_ops
@pytest.mark.parametrize(
    ("column", "value"),
    [(0, 3), (0, -2), (0, np.nan), (0, 1e30), (1, np.nan), (4, np.inf), (3, -np.inf)],
)
def test_a_bad_box_is_an_error(place, op, column, value):
    boxes = rows(IMAGES, BOXES)
    boxes[2, column] = value
    with pytest.raises(ValueError, match=r"ROIs must be finite.*(box 2 is not|from 1, got 3)"):
        with_gradient(place, op, X, boxes)


@both_ops
def test_offsets_must_cover_the_boxes(place, op):
    with pytest.raises(ValueError, match="ROIs must be finite, and each of one of the"):
        with_gradient(place, op, X, BOXES, roislod=np.array([0, 2, 2, 3]))


@pytest.mark.parametrize("order", [np.asarray, channels_last])
@pytest.mark.parametrize("reach", [1e4, 1e9, 1e30])
def test_a_vast_box_costs_no_more_than_the_image(place, order, reach):
    boxes, x = np.float32([[0, -reach, -reach, reach, reach]]), order(np.abs(X))
    out, gradient = with_gradient(place, plo.ops.roi_align, x, boxes, {"aligned": True})
    assert out.min() >= 0 and out.max() <= 4 * 120 / (2 * reach) ** 2
    np.testing.assert_allclose(out.sum(), (gradient * x).sum(), rtol=1e-5)
    assert_same_bits(
        with_gradient(place, plo.ops.roi_pool, x, boxes, {})[0].ravel()[:1] >= 0, np.array([True])
    )


def greedy(boxes, scores, threshold):
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        others = boxes[kept]
        sides = np.minimum(others[:, 2:], boxes[i, 2:]) - np.maximum(others[:, :2], boxes[i, :2])
        shared = sides.clip(0).prod(1)
        areas = (others[:, 2:] - others[:, :2]).prod(1) + (boxes[i, 2:] - boxes[i, :2]).prod()
        with np.errstate(invalid="ignore"):
            if not ((shared / (areas - shared)).astype("float64") > threshold).any():
                kept.append(int(i))
    return kept


def nms(place, boxes, scores, **attrs):
    return evaluate(place, lambda b, s: list(plo.ops.nms(b, s, **attrs)), boxes, scores)


@pytest.mark.parametrize("count", [0, 1, 20, 100, 1500])
def test_nms_keeps_what_a_greedy_pass_does(place, count):
    random = np.random.default_rng(count)
    corners = random.integers(0, 40, (2, count, 2))
    boxes = np.concatenate([corners, corners + random.integers(0, 15, corners.shape)], 2).astype(
        "f"
    )
    scores = random.integers(0, 30, (2, 3, count)).astype("f")
    indices, counts = nms(place, boxes, scores, iou_threshold=0.3)
    for image, kind in np.ndindex(2, 3):
        kept = greedy(boxes[image], scores[image, kind], 0.3)
        assert counts[image, kind] == len(kept)
        assert indices[image, kind].tolist() == kept + [-1] * (count - len(kept))

    first = [i for i in kept if scores[1, 2, i] > 9][:5]
    limits = {"iou_threshold": 0.3, "score_threshold": 9, "max_output": 5}
    centres = np.hstack(
        [(boxes[1, :, :2] + boxes[1, :, 2:]) / 2, boxes[1, :, 2:] - boxes[1, :, :2]]
    )
    for format, given in (("any_corners", boxes[1][:, [2, 1, 0, 3]]), ("center", centres)):
        indices, kept_count = nms(place, given, scores[1, 2], box_format=format, **limits)
        assert (indices.shape, indices[:kept_count].tolist()) == ((min(count, 5),), first)


def test_nms_takes_lists_too_long_to_hold_every_pair(place):
    random = np.random.default_rng(0)
    corners = random.integers(0, 40, (20_000, 2))
    boxes = np.hstack([corners, corners + random.integers(5, 15, corners.shape)]).astype("f")
    scores = random.integers(0, 3000, len(boxes)).astype("f")
    (best,) = np.nonzero(scores > 2950)
    indices, count = nms(place, boxes, scores, iou_threshold=0.3, score_threshold=2950)
    assert indices[:count].tolist() == best[greedy(boxes[best], scores[best], 0.3)].tolist()


def test_nms_orders_scores_that_are_not_finite(place):
    boxes = np.float32([[0, 0, 1, 1], [2, 2, 3, 3], [np.nan, 0, 9, 9], [0, 0, 1, np.inf]])
    indices, count = nms(place, boxes, np.float32([-np.inf, 1, np.nan, 2]), iou_threshold=0.5)
    assert (indices.tolist(), count) == ([2, 3, 1, 0], 4)
