# Written from the registry by `./run docs`.

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

def __getattr__(name: str) -> Callable[..., Any]: ...
def fill_any_like(
    x: Any,
    *,
    value: float = 0.0,
    dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fill_constant(
    *,
    shape: int | Sequence[int],
    value: float = 0.0,
    dtype: object = "float32",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fill_zeros_like(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _MaxPool1dWithIndexResult(NamedTuple):
    out: Any
    mask: Any

def max_pool1d_with_index(
    x: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCL",
    nan_policy: str = "propagate",
    mask_dtype: object = "int32",
    name: str | None = None,
    stream: object = None,
) -> _MaxPool1dWithIndexResult: ...
def max_pool1d_with_index_grad(
    x: Any,
    out_grad: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCL",
    nan_policy: str = "propagate",
    mask_dtype: object = "int32",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _MaxPool2dWithIndexResult(NamedTuple):
    out: Any
    mask: Any

def max_pool2d_with_index(
    x: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCHW",
    nan_policy: str = "propagate",
    mask_dtype: object = "int32",
    name: str | None = None,
    stream: object = None,
) -> _MaxPool2dWithIndexResult: ...
def max_pool2d_with_index_grad(
    x: Any,
    out_grad: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCHW",
    nan_policy: str = "propagate",
    mask_dtype: object = "int32",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _MaxPool3dWithIndexResult(NamedTuple):
    out: Any
    mask: Any

def max_pool3d_with_index(
    x: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCDHW",
    nan_policy: str = "propagate",
    mask_dtype: object = "int32",
    name: str | None = None,
    stream: object = None,
) -> _MaxPool3dWithIndexResult: ...
def max_pool3d_with_index_grad(
    x: Any,
    out_grad: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCDHW",
    nan_policy: str = "propagate",
    mask_dtype: object = "int32",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def mean(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def mean_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pool1d(
    x: Any,
    *,
    pooling_type: str = "max",
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCL",
    nan_policy: str = "propagate",
    exclusive: bool = True,
    divisor_override: int = 0,
    norm_type: float = 2.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pool1d_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    pooling_type: str = "max",
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCL",
    nan_policy: str = "propagate",
    exclusive: bool = True,
    divisor_override: int = 0,
    norm_type: float = 2.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pool2d(
    x: Any,
    *,
    pooling_type: str = "max",
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCHW",
    nan_policy: str = "propagate",
    exclusive: bool = True,
    divisor_override: int = 0,
    norm_type: float = 2.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pool2d_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    pooling_type: str = "max",
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCHW",
    nan_policy: str = "propagate",
    exclusive: bool = True,
    divisor_override: int = 0,
    norm_type: float = 2.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pool3d(
    x: Any,
    *,
    pooling_type: str = "max",
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCDHW",
    nan_policy: str = "propagate",
    exclusive: bool = True,
    divisor_override: int = 0,
    norm_type: float = 2.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pool3d_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    pooling_type: str = "max",
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    keep_last_window: bool = False,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCDHW",
    nan_policy: str = "propagate",
    exclusive: bool = True,
    divisor_override: int = 0,
    norm_type: float = 2.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sum(
    x: Sequence[Any],
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def unpool(
    x: Any,
    indices: Any,
    like: Any = None,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    output_size: int | Sequence[int] | None = None,
    unpooling_type: str = "max",
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def unpool1d(
    x: Any,
    indices: Any,
    like: Any = None,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    output_size: int | Sequence[int] | None = None,
    unpooling_type: str = "max",
    data_format: str = "NCL",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Unpool1dGradResult(NamedTuple):
    x_grad: Any
    indices_grad: Any

def unpool1d_grad(
    x: Any,
    indices: Any,
    like: Any,
    out_grad: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    output_size: int | Sequence[int] | None = None,
    unpooling_type: str = "max",
    data_format: str = "NCL",
    name: str | None = None,
    stream: object = None,
) -> _Unpool1dGradResult: ...
def unpool3d(
    x: Any,
    indices: Any,
    like: Any = None,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    output_size: int | Sequence[int] | None = None,
    unpooling_type: str = "max",
    data_format: str = "NCDHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Unpool3dGradResult(NamedTuple):
    x_grad: Any
    indices_grad: Any

def unpool3d_grad(
    x: Any,
    indices: Any,
    like: Any,
    out_grad: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    output_size: int | Sequence[int] | None = None,
    unpooling_type: str = "max",
    data_format: str = "NCDHW",
    name: str | None = None,
    stream: object = None,
) -> _Unpool3dGradResult: ...

class _UnpoolGradResult(NamedTuple):
    x_grad: Any
    indices_grad: Any

def unpool_grad(
    x: Any,
    indices: Any,
    like: Any,
    out_grad: Any,
    *,
    ksize: int | Sequence[int] | None = None,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    output_size: int | Sequence[int] | None = None,
    unpooling_type: str = "max",
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _UnpoolGradResult: ...
