"""The benchmark's cases: a layer, a layout and a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from report import load_layers

LISTS = {"networks": "pooling.json", "other": "pooling-other.json", "unseen": "pooling-unseen.json"}
PASSES = ("infer", "index", "train")
EXTRA_PASS = "index+grad"


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    shape: tuple[int, ...]
    size: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...]
    ceil_mode: bool
    dtype: str | None  # None for the layout's usual one.
    device: str
    layout: str
    pass_name: str

    @property
    def adaptive(self) -> bool:
        return self.kind.startswith("adaptive")

    @property
    def with_gradient(self) -> bool:
        return self.pass_name in ("train", EXTRA_PASS)

    @property
    def with_mask(self) -> bool:
        return self.pass_name.startswith("index")

    @property
    def is_max(self) -> bool:
        return self.kind.endswith("max")

    def floor_bytes(self, inputs: int, outputs: int, element: int, mask: int = 4) -> int:
        """Each tensor once a direction, with the mask or else one byte to find a maximum again."""
        index = mask if self.with_mask else int(self.is_max and self.with_gradient)
        return ((inputs + outputs) * element + index * outputs) * (2 if self.with_gradient else 1)

    def attrs(self) -> dict[str, Any]:
        """For our ops."""
        attrs: dict[str, Any] = {"ksize": self.size, "adaptive": self.adaptive}
        if not self.adaptive:
            attrs |= {"strides": self.stride, "paddings": self.pad}
            attrs |= {"dilations": self.dilation, "ceil_mode": self.ceil_mode}
        return (
            attrs
            if self.with_mask
            else attrs | {"pooling_type": self.kind[-3:], "exclusive": False}
        )

    def windows(self, outputs: Sequence[int]) -> list[tuple[int, int, int, int, int]] | None:
        """Per axis the size, stride, dilation and both paddings, if that can express the windows."""
        sizes = self.shape[2:]
        if self.adaptive:
            even = all(size % count == 0 for size, count in zip(sizes, outputs, strict=True))
            return (
                [(i // o, i // o, 1, 0, 0) for i, o in zip(sizes, outputs, strict=True)]
                if even
                else None
            )
        axes = zip(sizes, outputs, self.size, self.stride, self.dilation, self.pad, strict=True)
        return [
            (k, s, d, b, max((o - 1) * s + d * (k - 1) + 1 - i - b, b)) for i, o, k, s, d, b in axes
        ]


def load_cases(
    list_name: str,
    device: str,
    names: Sequence[str] | None,
    layouts: Sequence[str],
    passes: Sequence[str],
) -> list[Case]:
    cases = [
        Case(
            layer["name"],
            layer["kind"],
            tuple(layer["shape"]),
            tuple(layer["size"]),
            tuple(layer.get("stride", ())),
            tuple(layer.get("pad", ())),
            tuple(layer.get("dilation", [1] * len(layer["size"]))),
            layer.get("ceil_mode", False),
            layer.get("dtypes", [None, None])[layout == "last"],
            device,
            layout,
            pass_name,
        )
        for layer in load_layers(LISTS[list_name], names, device)
        for layout in layouts
        for pass_name in passes
    ]
    cases = [case for case in cases if case.is_max or not case.with_mask]
    if not cases:
        raise ValueError("no case has those layers and passes")
    return cases
