"""Networks that neither torchvision nor timm has in a form that both exporters take."""

from itertools import pairwise
from types import MethodType
from typing import Any

import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn


def _block(inputs: int, outputs: int, size: int, stride: int = 1, activation: Any = nn.SiLU) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        activation(),
    )


class UNet(nn.Module):  # type: ignore[misc]
    """The common one: each skip is met by a resize and the padding that odd sizes need."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 4) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> Any:
            return nn.Sequential(
                _block(inputs, outputs, 3, 1, nn.ReLU), _block(outputs, outputs, 3, 1, nn.ReLU)
            )

        self.down = nn.ModuleList(map(twice, (3, *widths), widths))
        self.up = nn.ModuleList(twice(skip + below, skip) for skip, below in pairwise(widths))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for layer in self.down:
            skips.append(x := layer(F.max_pool2d(x, 2) if skips else x))
        for skip, layer in reversed(list(zip(skips, self.up, strict=False))):
            x = F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = F.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
            x = layer(torch.cat([skip, x], 1))
        return self.head(x)


class SuperResolution(nn.Module):  # type: ignore[misc]
    """Residual blocks and two pixel shuffles, over a bicubic enlargement."""

    def __init__(self, width: int = 32, blocks: int = 4) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int) -> Any:
            return nn.Conv2d(inputs, outputs, 3, padding=1)

        self.stem = conv(3, width)
        self.body = nn.ModuleList(
            nn.Sequential(conv(width, width), nn.PReLU(width), conv(width, width))
            for _ in range(blocks)
        )
        self.tail = nn.Sequential(
            conv(width, 4 * width),
            nn.PixelShuffle(2),
            nn.LeakyReLU(0.1),
            conv(width, 4 * 3),
            nn.PixelShuffle(2),
        )

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        for block in self.body:
            x = x + 0.1 * block(x)
        return self.tail(x) + F.interpolate(image, scale_factor=4, mode="bicubic")


class _Stage(nn.Module):  # type: ignore[misc]
    """Half of the channels go through a residual block, as in YOLO."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = _block(inputs, outputs, 3 if stride > 1 else 1, stride)
        self.residual = nn.Sequential(_block(half, half, 3), _block(half, half, 3))
        self.leave = _block(3 * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        first, second = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([first, second, second + self.residual(second)], 1))


class Detector(nn.Module):  # type: ignore[misc]
    """A feature pyramid with a YOLO-style head. Gives rows of image, box, score and class."""

    def __init__(self, widths: tuple[int, ...] = (64, 128, 256), classes: int = 20) -> None:
        super().__init__()
        self.stem = nn.Sequential(_block(3, 16, 3, 2), _Stage(16, 32, 2))
        self.down = nn.ModuleList(map(_Stage, (32, *widths), widths, [2] * len(widths)))
        self.up = nn.ModuleList(_Stage(own + above, own, 1) for own, above in pairwise(widths))
        self.heads = nn.ModuleList(
            nn.Sequential(_block(width, 64, 3), nn.Conv2d(64, 5 + classes, 1)) for width in widths
        )

    def candidates(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        levels = [x := stage(x) for stage in self.down]
        for i, stage in reversed(list(enumerate(self.up))):
            above = F.interpolate(levels[i + 1], size=levels[i].shape[2:], mode="nearest")
            levels[i] = stage(torch.cat([levels[i], above], 1))
        rows = []
        for i, (level, head) in enumerate(zip(levels, self.heads, strict=True)):
            out, stride = head(level).permute(0, 2, 3, 1).sigmoid(), 8 << i
            ys, xs = (torch.arange(size, device=out.device).float() for size in level.shape[2:])
            cells = torch.stack(torch.meshgrid(ys, xs, indexing="ij")[::-1], -1)
            centres, halves = (out[..., :2] + cells) * stride, out[..., 2:4] ** 2 * 8 * stride
            scores = out[..., 4:5] * out[..., 5:]
            rows.append(torch.cat([centres - halves, centres + halves, scores], -1).flatten(1, 2))
        return torch.cat(rows, 1)

    def forward(self, image: Tensor) -> Tensor:
        candidates = self.candidates(image)
        scores, classes = candidates[..., 4:].max(-1)
        images, cells = torch.nonzero(scores > 0.7).unbind(1)
        boxes, scores = candidates[images, cells, :4], scores[images, cells]
        images, classes = images.float()[:, None], classes[images, cells].float()[:, None]
        # Boxes of different images lie far apart, so that one call serves all.
        kept = torchvision.ops.nms(boxes + images * 4096, scores, 0.45)[:100]
        return torch.cat([images, boxes, scores[:, None], classes], 1)[kept]


def _attend_to_patches(block: Any, image: Tensor) -> Tensor:
    x = block.conv_1x1(block.conv_kxk(image))
    batch, channels, height, width = x.shape
    patches = x.reshape(batch, channels, height // 2, 2, width // 2, 2).permute(0, 3, 5, 2, 4, 1)
    tokens = block.norm(block.transformer(patches.reshape(batch * 4, -1, channels)))
    patches = tokens.reshape(batch, 2, 2, height // 2, width // 2, channels)
    x = patches.permute(0, 5, 3, 1, 4, 2).reshape(batch, channels, height, width)
    return block.conv_fusion(torch.cat([image, block.conv_proj(x)], 1))


def mobile_vit() -> Any:
    """timm's blocks round their sizes by `math.ceil`, of which a trace keeps only the example's."""
    model = timm.create_model("mobilevit_xs")
    for block in model.modules():
        if isinstance(block, timm.models.mobilevit.MobileVitBlock):
            block.forward = MethodType(_attend_to_patches, block)
    return model
