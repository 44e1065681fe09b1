"""Our kernels, and any registered op or Program, inside PyTorch."""

try:
    import torch as _torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "paddle_lite_ops.torch needs PyTorch: pip install 'paddle_lite_ops[torch]'", name="torch"
    ) from None

if not hasattr(_torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(
        f"paddle_lite_ops.torch needs PyTorch 2.10 or newer, got {_torch.__version__}"
    )

from . import functional, ops
from ._explain import explain
from ._modules import accelerate
from ._patch import patch
from ._program_module import ProgramModule

__all__ = ["ProgramModule", "accelerate", "explain", "functional", "ops", "patch"]
