"""A 3-D U-Net with every kind of pooling, written for PyTorch alone."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def _block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class UNet3d(nn.Module):  # type: ignore[misc]
    """Two levels go down by max pooling and up by unpooling; the bottom mixes in pooled context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList([_block(1, width), _block(width, 2 * width)])
        self.pool, self.unpool = nn.MaxPool3d(2, return_indices=True), nn.MaxUnpool3d(2)
        self.near = nn.ModuleList([nn.AvgPool3d(3, 1, 1), nn.MaxPool3d(3, 1, 1)])
        self.far = nn.Sequential(nn.AdaptiveAvgPool3d(3), nn.AdaptiveMaxPool3d(1), nn.Sigmoid())
        self.bottom = _block(4 * width, 2 * width)
        self.up = nn.ModuleList([_block(4 * width, width), _block(2 * width, width)])
        self.head = nn.Conv3d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for block in self.down:
            skip = block(x)
            x, indices = self.pool(skip)
            levels.append((skip, indices))
        x = self.bottom(torch.cat([pool(x) for pool in self.near], 1)) * self.far(x)
        for block, (skip, indices) in zip(self.up, reversed(levels), strict=True):
            x = block(torch.cat([self.unpool(x, indices, skip.shape), skip], 1))
        return self.head(x)


def training_step(model: nn.Module, volume: Tensor) -> Callable[[], Tensor]:
    """Each call takes a step, in bfloat16 on a GPU, towards marking the positive voxels."""
    optimizer, target = (
        torch.optim.SGD(model.parameters(), 0.01, momentum=0.9),
        volume.gt(0).float(),
    )

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=volume.is_cuda):
            loss = nn.functional.binary_cross_entropy_with_logits(model(volume), target)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
