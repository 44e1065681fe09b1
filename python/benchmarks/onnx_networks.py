"""torchvision's classifiers with random weights, as PyTorch exports them."""

from pathlib import Path
from typing import Any

import torch
import torchvision

NAMES = ["resnet18", "googlenet", "squeezenet1_1", "densenet121", "mobilenet_v2"]


def build(name: str) -> Any:
    """With the default weights the image fades out of the logits; these keep every layer alive."""
    torch.manual_seed(0)
    options = {"init_weights": False, "aux_logits": False} if name == "googlenet" else {}
    model = torchvision.models.get_model(name, **options)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
            if layer.bias is not None:
                torch.nn.init.normal_(layer.bias, std=0.1)
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, std=0.2)
            layer.momentum = 1
    with torch.no_grad():
        model(torch.randn(2, 3, 224, 224))
    return model.eval()


def export(model: Any, path: Path) -> Path:
    """The input is `image`, of any batch size."""
    torch.onnx.export(
        model,
        (torch.randn(2, 3, 224, 224),),
        path,
        input_names=["image"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        verbose=False,
    )
    return path
