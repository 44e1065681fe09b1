"""The one way from PyTorch's tensors to a kernel. A family maps its arguments to a Call."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ... import _core
from ..._registry._registry import kernels, use_kernel
from .._graph import Output
from .._memory import TORCH

declaration: Callable[[str], dict[str, Any]] = cache(_core.describe_op)


class Call:
    """A registered op with its attributes, a slot for each value, and the outputs wanted.

    `run(values, prefer_channels_last, gpu)` takes dense tensors and outlines; `gpu` counts only if
    no value is a tensor. `accepts(outlines, gpu)` says whether some kernel would, and
    `kernels_for` names those chosen. An output is None where `writes` let the kernel put it in an
    input's memory.
    """

    def __init__(
        self,
        type: str,
        attrs: dict[str, Any],
        slots: Sequence[str],
        outputs: Sequence[Output],
        writes: _core.Writes = _core.Writes.NEW_MEMORY,
    ) -> None:
        core = _core.TorchCall(TORCH, type, attrs, slots, outputs, writes)
        self.type, self.accepts, self._run = type, core.accepts, core.run
        self.kernels_for = core.kernels_for
        self.run = self._run_repeatably if declaration(type)["autotunes"] else self._run

    def _run_repeatably(self, values: tuple[Any, ...], last: bool, gpu: int, /) -> Any:
        if (
            torch.are_deterministic_algorithms_enabled()
            and _core.get_flags()[1]
            and (gpu >= 0 or any(isinstance(value, Tensor) and value.is_cuda for value in values))
        ):
            raise RuntimeError(
                f"{self.type}: autotune must be off in PyTorch's deterministic mode; "
                "call paddle_lite_ops.set_flags(autotune=False)"
            )
        return self._run(values, last, gpu)

    def _names_on(self, on_gpu: bool) -> Iterator[str]:
        return (kernel for kernel in kernels(self.type) if (kernel.device == "CUDA") == on_gpu)

    def has_kernel(self, prefix: str, outlines: Sequence[_core.Outline], gpu: int) -> bool:
        """Whether a kernel whose name starts so takes such inputs."""
        for kernel in self._names_on(gpu >= 0):
            if kernel.startswith(prefix):
                with use_kernel(kernel, op=self.type):
                    if self.accepts(outlines, gpu):
                        return True
        return False

    def run_with_private(self, values: tuple[Any, ...], last: bool) -> list[Tensor]:
        """For a call whose last output is private, or that has a private input in place of data.

        A plugin's kernels and the libraries' know nothing of those, so where one of them is chosen,
        the first kernel that does know supplies what is missing.
        """
        results: list[Any] | None = self.run(values, last, -1)
        if results is not None and results[-1] is not None:
            return results
        on_gpu = any(isinstance(value, Tensor) and value.is_cuda for value in values)
        for kernel in self._names_on(on_gpu):
            with use_kernel(kernel, op=self.type):
                try:
                    later = self.run(values, last, -1)
                except NotImplementedError:
                    continue
            if later is not None and later[-1] is not None:
                return [*(results or later)[:-1], later[-1]]
        raise NotImplementedError(f"{self.type}: no kernel works with what backward keeps")
