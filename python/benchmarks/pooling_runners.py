"""A case as a call to this library and to PyTorch. Each returns the output, then any mask and gradient."""

from collections.abc import Callable
from typing import Any

import torch
from pooling_cases import Case
from report import executor_on, random_tensor

import paddle_lite_ops as plo

Runner = Callable[[], list[Any]]


def _torch_forward(case: Case, x: Any) -> Any:
    function = getattr(torch.nn.functional, f"{case.kind}_pool{len(case.size)}d")
    geometry = (case.size,) if case.adaptive else (case.size, case.stride, case.pad)
    return (
        function(x, *geometry, return_indices=True) if case.with_mask else [function(x, *geometry)]
    )


def inputs_for(case: Case) -> tuple[Any, Any]:
    """The input and the output's gradient."""
    torch.manual_seed(0)
    x = random_tensor(case.shape, case.device, case.layout)
    pooled = (case.shape[0], *_torch_forward(case, x[:1])[0].shape[1:])
    return x, random_tensor(pooled, case.device, case.layout)


def ours(case: Case, x: Any, upstream: Any) -> Runner:
    attrs: dict[str, Any] = (
        {"adaptive": True} if case.adaptive else {"strides": case.stride, "paddings": case.pad}
    )
    program = plo.Program()
    with plo.program_guard(program):
        variable = plo.data("x", x.shape, x.dtype)
        feed, rank = {"x": x}, len(case.size)
        if case.with_mask:
            fetches = list(
                getattr(plo.ops, f"max_pool{rank}d_with_index")(variable, ksize=case.size, **attrs)
            )
        else:
            attrs |= {"pooling_type": case.kind[-3:], "exclusive": False}
            fetches = [getattr(plo.ops, f"pool{rank}d")(variable, ksize=case.size, **attrs)]
        if case.with_gradient:
            fetches += plo.gradients(fetches[0], variable, plo.data("dy", upstream.shape, x.dtype))
            feed["dy"] = upstream
    executor = executor_on(case.device)
    return lambda: executor.run(program, feed, fetches, return_numpy=False)


def pytorch(case: Case, x: Any, upstream: Any) -> Runner:
    def run() -> list[Any]:
        leaf = x.detach().requires_grad_(case.with_gradient)
        results = list(_torch_forward(case, leaf))
        if case.with_gradient:
            results += torch.autograd.grad(results[0], leaf, upstream)
        return results

    return run


def check(case: Case, x: Any, upstream: Any, results: list[Any]) -> None:
    """Maxima and indices must equal PyTorch's in float32; the rest agree within rounding."""
    expected = pytorch(case, x.float().contiguous(), upstream.float().contiguous())()
    exact = case.is_max + case.with_mask
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        rtol, atol = (0, 0) if number < exact else (max(torch.finfo(x.dtype).eps, 1e-5), 1e-4)
        actual = torch.from_dlpack(result).to(wanted.dtype)
        torch.testing.assert_close(
            actual, wanted, rtol=rtol, atol=atol, msg=f"{case} differs from PyTorch"
        )
