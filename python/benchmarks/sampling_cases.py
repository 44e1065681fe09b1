"""Layers that resize, pad, warp or pool boxes. They call PyTorch's names, which `patch` replaces."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torchvision
from torch.nn import functional


@dataclass(frozen=True)
class Case:
    name: str
    function: str
    shape: tuple[int, ...]
    cpu_batch: int
    arguments: dict[str, Any] = field(default_factory=dict)
    boxes: int = 0  # For each image.

    @property
    def group(self) -> str:
        return "resize, pad" if self.function in ("interpolate", "pad") else "boxes, warps"

    def operand(self, x: Any) -> list[Any]:
        """The boxes or the grid, if there are any."""
        if self.function == "grid_sample":
            rank = x.ndim - 2
            theta = torch.eye(rank, rank + 1) + 0.1 * torch.randn(len(x), rank, rank + 1)
            return [functional.affine_grid(theta.to(x.device), x.shape, False).to(x.dtype)]
        if self.function != "roi_align":
            return []
        count = self.boxes * len(x)
        corner = torch.rand(count, 2) * torch.tensor([x.shape[3], x.shape[2]]) * 0.8
        image = torch.arange(count)[:, None] // self.boxes
        return [torch.cat([image, corner, corner + 4 + 28 * torch.rand(count, 2)], 1).to(x)]

    def layer(self, operand: list[Any]) -> Callable[[Any], Any]:
        home = torchvision.ops if self.function == "roi_align" else functional
        return lambda x: getattr(home, self.function)(x, *operand, **self.arguments)


def _resize(name: str, shape: tuple[int, ...], cpu_batch: int, mode: str, **how: Any) -> Case:
    return Case(name, "interpolate", shape, cpu_batch, {"mode": mode, **how})


def _pad(name: str, shape: tuple[int, ...], cpu_batch: int, mode: str, width: int) -> Case:
    return Case(
        name, "pad", shape, cpu_batch, {"mode": mode, "pad": [width] * (2 * len(shape) - 4)}
    )


def _boxes(name: str, shape: tuple[int, ...], count: int, size: int, samples: int = 2) -> Case:
    how = {"output_size": size, "sampling_ratio": samples, "aligned": True}
    return Case(name, "roi_align", shape, 1, how, count)


def _warp(name: str, shape: tuple[int, ...], cpu_batch: int, **how: Any) -> Case:
    return Case(name, "grid_sample", shape, cpu_batch, {"align_corners": False, **how})


LISTS = {
    "listed": [
        _resize("fpn_nearest_x2", (32, 256, 50, 76), 2, "nearest", scale_factor=2.0),
        _resize(
            "unet_bilinear_x2",
            (32, 128, 64, 64),
            2,
            "bilinear",
            scale_factor=2.0,
            align_corners=True,
        ),
        _resize("deeplab_logits_x8", (16, 21, 65, 65), 1, "bilinear", size=(513, 513)),
        _resize("segformer_x4", (16, 256, 32, 32), 1, "bilinear", size=(128, 128)),
        _resize("trilinear_x2", (2, 64, 48, 48, 48), 1, "trilinear", scale_factor=2.0),
        _resize("bicubic_x2", (32, 64, 96, 96), 2, "bicubic", scale_factor=2.0),
        _resize(
            "antialias_down", (64, 3, 720, 1280), 2, "bilinear", size=(224, 224), antialias=True
        ),
        _pad("reflect_pad", (32, 256, 64, 64), 4, "reflect", 1),
        _pad("replicate_pad_3d", (2, 128, 17, 96, 96), 1, "replicate", 1),
        _boxes("roi_align_7", (8, 256, 100, 152), 512, 7),
        _boxes("roi_align_14", (8, 256, 100, 152), 128, 14),
        _warp("grid_sample", (16, 64, 192, 192), 2),
    ],
    "unseen": [
        _resize("yolo_nearest_x2", (64, 512, 20, 20), 4, "nearest", scale_factor=2.0),
        _resize("hrnet_x8", (32, 48, 16, 32), 2, "bilinear", size=(128, 256)),
        _resize("ade_logits_x4", (4, 150, 128, 128), 1, "bilinear", size=(512, 512)),
        _resize("psp_6_to_60", (16, 512, 6, 6), 2, "bilinear", size=(60, 60), align_corners=True),
        _resize("bilinear_half", (32, 64, 200, 300), 1, "bilinear", scale_factor=0.5),
        _resize("bicubic_odd", (48, 3, 375, 500), 4, "bicubic", size=(518, 686)),
        _resize(
            "bicubic_antialias", (32, 3, 1080, 1920), 1, "bicubic", size=(384, 384), antialias=True
        ),
        _resize("nearest_3d", (2, 32, 40, 56, 56), 1, "nearest", scale_factor=2.0),
        _pad("reflect_pad_3", (16, 64, 256, 256), 1, "reflect", 3),
        _pad("circular_pad", (32, 96, 90, 180), 2, "circular", 2),
        _boxes("roi_align_adaptive", (4, 1024, 38, 63), 128, 14, -1),
        _warp("warp_border", (8, 128, 96, 320), 1, padding_mode="border"),
        _warp("warp_photos", (32, 3, 384, 512), 4),
        _warp("warp_volumes", (2, 16, 64, 96, 96), 1),
    ],
}
