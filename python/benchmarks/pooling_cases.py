"""The benchmark's cases: a layer, a layout and a pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from report import load_layers

PASSES = ("infer", "index", "train", "index+grad")


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    shape: tuple[int, ...]
    size: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    device: str
    layout: str
    pass_name: str

    @property
    def adaptive(self) -> bool:
        return self.kind.startswith("adaptive")

    @property
    def with_gradient(self) -> bool:
        return self.pass_name in ("train", "index+grad")

    @property
    def with_mask(self) -> bool:
        return self.pass_name.startswith("index")

    @property
    def is_max(self) -> bool:
        return self.kind.endswith("max")

    def floor_bytes(self, inputs: int, outputs: int, element: int) -> int:
        """Each tensor once a direction, with the int32 mask or else one byte to find a maximum again."""
        index = 4 if self.with_mask else int(self.is_max and self.with_gradient)
        return ((inputs + outputs) * element + index * outputs) * (2 if self.with_gradient else 1)


def load_cases(
    device: str, names: Sequence[str] | None, layouts: Sequence[str], passes: Sequence[str]
) -> list[Case]:
    cases = [
        Case(
            layer["name"],
            layer["kind"],
            tuple(layer["shape"]),
            tuple(layer["size"]),
            tuple(layer.get("stride", ())),
            tuple(layer.get("pad", ())),
            device,
            layout,
            pass_name,
        )
        for layer in load_layers("pooling.json", names, device)
        for layout in layouts
        for pass_name in passes
    ]
    cases = [case for case in cases if case.is_max or not case.with_mask]
    if not cases:
        raise ValueError("no case has those layers and passes")
    return cases
