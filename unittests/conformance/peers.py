"""What the conformance tests share: seeded geometries, and our side of each comparison."""

from dataclasses import dataclass

import numpy as np

import paddle_lite_ops as plo
from harness import runner

ROUNDS = 200


@dataclass
class Draw:
    """A channels-first input with ties, and a window that fits it."""

    x: np.ndarray
    ksize: list
    strides: list
    pads: list  # At most half the window.
    dilations: list
    random: np.random.Generator

    @property
    def rank(self):
        return len(self.ksize)

    def flag(self):
        return bool(self.random.integers(2))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def sizes(self, high):
        return self.random.integers(1, high + 1, self.rank).tolist()


def draws(*ranks):
    random = np.random.default_rng(0)
    for number in range(ROUNDS):
        rank = ranks[number % len(ranks)]
        ksize, strides, dilations = (random.integers(1, high, rank) for high in (5, 5, 3))
        spatial = (ksize - 1) * dilations + random.integers(1, 9, rank)
        x = np.round(random.standard_normal((2, 3, *spatial)) * 3).astype(np.float32)
        yield Draw(
            x,
            ksize.tolist(),
            strides.tolist(),
            random.integers(0, ksize // 2 + 1).tolist(),
            dilations.tolist(),
            random,
        )


def pool(x, attrs, upstream=None):
    """[out] or [out, gradient]."""
    return runner(f"pool{x.ndim - 2}d", plo.CPUPlace(), x, attrs, upstream)()


def pool_with_index(x, attrs):
    return getattr(plo.ops, f"max_pool{x.ndim - 2}d_with_index")(x, **attrs)


def unpool(x, indices, attrs, upstream=None):
    return runner(
        ["unpool1d", "unpool", "unpool3d"][x.ndim - 3], plo.CPUPlace(), x, attrs, upstream, indices
    )()


def upstream_for(out):
    return np.random.default_rng(1).standard_normal(tuple(out.shape)).astype(np.float32)


def agree(ours, theirs, label):
    """Our -inf for an empty window stands for the lowest float that several systems write."""
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape, label
    if ours.dtype.kind == "f":
        lowest = np.finfo(np.float32).min
        np.testing.assert_allclose(
            np.maximum(ours, lowest),
            np.maximum(theirs, lowest),
            rtol=1e-5,
            atol=1e-5,
            err_msg=str(label),
        )
    else:
        np.testing.assert_array_equal(ours, theirs, str(label))
