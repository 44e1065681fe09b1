# Written from the registry by `./run docs`.

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

def __getattr__(name: str) -> Callable[..., Any]: ...
def abs(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def abs_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _AccuracyResult(NamedTuple):
    accuracy: Any
    correct: Any
    total: Any

def accuracy(
    out: Any,
    indices: Any,
    label: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> _AccuracyResult: ...

class _AdamResult(NamedTuple):
    paramout: Any
    moment1out: Any
    moment2out: Any
    beta1powout: Any
    beta2powout: Any

def adam(
    param: Any,
    grad: Any,
    learningrate: Any,
    moment1: Any,
    moment2: Any,
    beta1pow: Any,
    beta2pow: Any,
    masterparam: Any = None,
    *,
    weight_decay: float = 0.0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-08,
    name: str | None = None,
    stream: object = None,
) -> _AdamResult: ...

class _AdamwResult(NamedTuple):
    paramout: Any
    moment1out: Any
    moment2out: Any
    beta1powout: Any
    beta2powout: Any

def adamw(
    param: Any,
    grad: Any,
    learningrate: Any,
    moment1: Any,
    moment2: Any,
    beta1pow: Any,
    beta2pow: Any,
    masterparam: Any = None,
    *,
    weight_decay: float = 0.0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-08,
    coeff: float = 0.01,
    name: str | None = None,
    stream: object = None,
) -> _AdamwResult: ...
def affine_channel(
    x: Any,
    scale: Any,
    bias: Any,
    *,
    data_layout: str = "NCHW",
    min: float | None = None,
    max: float | None = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def affine_grid(
    theta: Any,
    like: Any = None,
    *,
    output_shape: int | Sequence[int] = (),
    align_corners: bool = True,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def affine_grid_grad(
    theta: Any,
    like: Any,
    output_grad: Any,
    *,
    output_shape: int | Sequence[int] = (),
    align_corners: bool = True,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def arg_max(
    x: Any,
    *,
    axis: int = -1,
    keepdims: bool = False,
    flatten: bool = False,
    dtype: object = "int64",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def as_sizes(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def assign(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def assign_value(
    *,
    shape: int | Sequence[int],
    dtype: object = "float32",
    values: float | Sequence[float],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    is_test: bool = False,
    use_global_stats: bool = False,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _BatchNormGradResult(NamedTuple):
    x_grad: Any
    scale_grad: Any
    bias_grad: Any
    mean_grad: Any
    variance_grad: Any

def batch_norm_grad(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    savedmean: Any,
    savedvariance: Any,
    y_grad: Any,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    is_test: bool = False,
    use_global_stats: bool = False,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _BatchNormGradResult: ...
def bicubic_interp(
    x: Any,
    like: Any = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bicubic",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def bicubic_interp_grad(
    x: Any,
    like: Any,
    out_grad: Any,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bicubic",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def bilinear_interp(
    x: Any,
    like: Any = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def bilinear_interp_grad(
    x: Any,
    like: Any,
    out_grad: Any,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def cast(
    x: Any,
    *,
    out_dtype: object,
    in_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def cast_grad(
    x: Any,
    out_grad: Any,
    *,
    out_dtype: object,
    in_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def clip(
    x: Any,
    *,
    min: float | None = None,
    max: float | None = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def clip_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    min: float | None = None,
    max: float | None = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def concat(
    x: Sequence[Any],
    *,
    axis: int = 0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def concat_grad(
    x: Sequence[Any],
    out_grad: Any,
    *,
    axis: int = 0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def contiguous(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def conv1d(
    input: Any,
    filter: Any,
    bias: Any = None,
    *,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Conv1dGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def conv1d_grad(
    input: Any,
    filter: Any,
    bias: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
    stream: object = None,
) -> _Conv1dGradResult: ...
def conv1d_transpose(
    input: Any,
    filter: Any,
    bias: Any = None,
    like: Any = None,
    *,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCL",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Conv1dTransposeGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def conv1d_transpose_grad(
    input: Any,
    filter: Any,
    bias: Any,
    like: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCL",
    name: str | None = None,
    stream: object = None,
) -> _Conv1dTransposeGradResult: ...
def conv2d(
    input: Any,
    filter: Any,
    bias: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Conv2dGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def conv2d_grad(
    input: Any,
    filter: Any,
    bias: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _Conv2dGradResult: ...
def conv2d_transpose(
    input: Any,
    filter: Any,
    bias: Any = None,
    like: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Conv2dTransposeGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def conv2d_transpose_grad(
    input: Any,
    filter: Any,
    bias: Any,
    like: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _Conv2dTransposeGradResult: ...
def conv3d(
    input: Any,
    filter: Any,
    bias: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Conv3dGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def conv3d_grad(
    input: Any,
    filter: Any,
    bias: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
    stream: object = None,
) -> _Conv3dGradResult: ...
def conv3d_transpose(
    input: Any,
    filter: Any,
    bias: Any = None,
    like: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _Conv3dTransposeGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def conv3d_transpose_grad(
    input: Any,
    filter: Any,
    bias: Any,
    like: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
    stream: object = None,
) -> _Conv3dTransposeGradResult: ...
def cos(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def cos_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def crop_by(
    x: Any,
    cells: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def cumprod(
    x: Any,
    *,
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def cumsum(
    x: Any,
    *,
    axis: int = -1,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def depth_max_pool(
    x: Any,
    *,
    out_channels: int = 1,
    axis: int = 1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def depth_max_pool_grad(
    x: Any,
    out_grad: Any,
    *,
    out_channels: int = 1,
    axis: int = 1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def depthwise_conv2d(
    input: Any,
    filter: Any,
    bias: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _DepthwiseConv2dGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def depthwise_conv2d_grad(
    input: Any,
    filter: Any,
    bias: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _DepthwiseConv2dGradResult: ...
def depthwise_conv2d_transpose(
    input: Any,
    filter: Any,
    bias: Any = None,
    like: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int | None = None,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _DepthwiseConv2dTransposeGradResult(NamedTuple):
    input_grad: Any
    filter_grad: Any
    bias_grad: Any

def depthwise_conv2d_transpose_grad(
    input: Any,
    filter: Any,
    bias: Any,
    like: Any,
    output_grad: Any,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int | None = None,
    output_padding: int | Sequence[int] | None = None,
    output_size: int | Sequence[int] | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _DepthwiseConv2dTransposeGradResult: ...
def dropout(
    x: Any,
    step: Any = None,
    *,
    dropout_prob: float = 0.5,
    dropout_implementation: str = "downgrade_in_infer",
    is_test: bool = False,
    fix_seed: bool = False,
    seed: int = 0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _DropoutGradResult(NamedTuple):
    x_grad: Any
    step_grad: Any

def dropout_grad(
    x: Any,
    step: Any,
    mask: Any,
    out_grad: Any,
    out: Any = None,
    *,
    dropout_prob: float = 0.5,
    dropout_implementation: str = "downgrade_in_infer",
    is_test: bool = False,
    fix_seed: bool = False,
    seed: int = 0,
    name: str | None = None,
    stream: object = None,
) -> _DropoutGradResult: ...
def elementwise_add(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwiseAddGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_add_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwiseAddGradResult: ...
def elementwise_div(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwiseDivGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_div_grad(
    x: Any,
    y: Any,
    out: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwiseDivGradResult: ...
def elementwise_floordiv(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    truncate: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def elementwise_max(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwiseMaxGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_max_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwiseMaxGradResult: ...
def elementwise_min(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwiseMinGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_min_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwiseMinGradResult: ...
def elementwise_mod(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    truncate: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def elementwise_mul(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwiseMulGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_mul_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwiseMulGradResult: ...
def elementwise_pow(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwisePowGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_pow_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwisePowGradResult: ...
def elementwise_sub(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _ElementwiseSubGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def elementwise_sub_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> _ElementwiseSubGradResult: ...
def equal(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def erf(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def erf_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def exp(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def exp_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fill_any_like(
    x: Any,
    *,
    value: float = 0.0,
    dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fill_as(
    like: Sequence[Any] | None = None,
    *,
    shape: int | Sequence[int],
    factors: int | Sequence[int] = (),
    value: float = 0.0,
    dtype: object = "float32",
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
def flatten_mask(
    mask: Any,
    like: Any,
    *,
    column_major: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def floor(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def floor_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _FractionalMaxPoolResult(NamedTuple):
    out: Any
    mask: Any

def fractional_max_pool(
    x: Any,
    samples: Any = None,
    like: Any = None,
    step: Any = None,
    *,
    ksize: int | Sequence[int],
    output_size: int | Sequence[int] | None = None,
    output_ratio: float | Sequence[float] | None = None,
    data_format: str = "NCHW",
    seed: int = 0,
    name: str | None = None,
    stream: object = None,
) -> _FractionalMaxPoolResult: ...

class _FractionalMaxPoolGradResult(NamedTuple):
    x_grad: Any
    samples_grad: Any
    step_grad: Any

def fractional_max_pool_grad(
    x: Any,
    samples: Any,
    like: Any,
    step: Any,
    mask: Any,
    out_grad: Any,
    out: Any = None,
    *,
    ksize: int | Sequence[int],
    output_size: int | Sequence[int] | None = None,
    output_ratio: float | Sequence[float] | None = None,
    data_format: str = "NCHW",
    seed: int = 0,
    name: str | None = None,
    stream: object = None,
) -> _FractionalMaxPoolGradResult: ...
def fused_conv1d(
    input: Any,
    filter: Any,
    bias: Any = None,
    residual: Any = None,
    gate: Any = None,
    *,
    strides: int | Sequence[int] = (1,),
    paddings: int | Sequence[int] = (0,),
    dilations: int | Sequence[int] = (1,),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCL",
    min: float | None = None,
    max: float | None = None,
    activation: str = "none",
    alpha: float = 0.02,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fused_conv2d(
    input: Any,
    filter: Any,
    bias: Any = None,
    residual: Any = None,
    gate: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1),
    paddings: int | Sequence[int] = (0, 0),
    dilations: int | Sequence[int] = (1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
    min: float | None = None,
    max: float | None = None,
    activation: str = "none",
    alpha: float = 0.02,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fused_conv3d(
    input: Any,
    filter: Any,
    bias: Any = None,
    residual: Any = None,
    gate: Any = None,
    *,
    strides: int | Sequence[int] = (1, 1, 1),
    paddings: int | Sequence[int] = (0, 0, 0),
    dilations: int | Sequence[int] = (1, 1, 1),
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCDHW",
    min: float | None = None,
    max: float | None = None,
    activation: str = "none",
    alpha: float = 0.02,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fused_linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    residual: Any = None,
    *,
    min: float | None = None,
    max: float | None = None,
    activation: str = "none",
    alpha: float = 0.02,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def fused_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    mean: Any = None,
    variance: Any = None,
    residual: Any = None,
    batches: Any = None,
    *,
    norm: str = "batch",
    groups: int | None = None,
    activation: str = "none",
    alpha: float = 0.02,
    pool_ksize: int | None = None,
    pool_padding: int = 0,
    ceil_mode: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    is_test: bool = False,
    use_global_stats: bool = False,
    data_layout: str = "NCHW",
    unbiased: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _FusedNormGradResult(NamedTuple):
    x_grad: Any
    scale_grad: Any
    bias_grad: Any
    mean_grad: Any
    variance_grad: Any
    residual_grad: Any
    batches_grad: Any

def fused_norm_grad(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    residual: Any,
    batches: Any,
    winners: Any,
    taps: Any,
    statistics: Any,
    y_grad: Any,
    *,
    norm: str = "batch",
    groups: int | None = None,
    activation: str = "none",
    alpha: float = 0.02,
    pool_ksize: int | None = None,
    pool_padding: int = 0,
    ceil_mode: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    is_test: bool = False,
    use_global_stats: bool = False,
    data_layout: str = "NCHW",
    unbiased: bool = False,
    name: str | None = None,
    stream: object = None,
) -> _FusedNormGradResult: ...
def gather(
    x: Any,
    index: Any,
    *,
    axis: int = 0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def gather_from_planes(
    x: Any,
    indices: Any,
    *,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _GatherFromPlanesGradResult(NamedTuple):
    x_grad: Any
    indices_grad: Any

def gather_from_planes_grad(
    x: Any,
    indices: Any,
    out_grad: Any,
    *,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _GatherFromPlanesGradResult: ...

class _GatherGradResult(NamedTuple):
    x_grad: Any
    index_grad: Any

def gather_grad(
    x: Any,
    index: Any,
    out_grad: Any,
    *,
    axis: int = 0,
    name: str | None = None,
    stream: object = None,
) -> _GatherGradResult: ...
def gaussian_random(
    step: Any = None,
    *,
    shape: int | Sequence[int],
    dtype: object = "float32",
    seed: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def gelu(
    x: Any,
    *,
    approximate: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def gelu_grad(
    x: Any,
    out_grad: Any,
    *,
    approximate: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def greater_equal(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def greater_than(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def grid_sampler(
    x: Any,
    grid: Any,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    nan_policy: str = "propagate",
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _GridSamplerGradResult(NamedTuple):
    x_grad: Any
    grid_grad: Any

def grid_sampler_grad(
    x: Any,
    grid: Any,
    output_grad: Any,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    nan_policy: str = "propagate",
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _GridSamplerGradResult: ...
def group_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    groups: int,
    epsilon: float = 1e-05,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _GroupNormGradResult(NamedTuple):
    x_grad: Any
    scale_grad: Any
    bias_grad: Any

def group_norm_grad(
    x: Any,
    scale: Any,
    bias: Any,
    statistics: Any,
    y_grad: Any,
    *,
    groups: int,
    epsilon: float = 1e-05,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _GroupNormGradResult: ...
def hard_swish(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def hard_swish_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def increment(
    x: Any,
    *,
    step: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def instance_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    epsilon: float = 1e-05,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _InstanceNormGradResult(NamedTuple):
    x_grad: Any
    scale_grad: Any
    bias_grad: Any

def instance_norm_grad(
    x: Any,
    scale: Any,
    bias: Any,
    statistics: Any,
    y_grad: Any,
    *,
    epsilon: float = 1e-05,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _InstanceNormGradResult: ...
def layer_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _LayerNormGradResult(NamedTuple):
    x_grad: Any
    scale_grad: Any
    bias_grad: Any

def layer_norm_grad(
    x: Any,
    scale: Any,
    bias: Any,
    statistics: Any,
    y_grad: Any,
    *,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    name: str | None = None,
    stream: object = None,
) -> _LayerNormGradResult: ...
def leaky_relu(
    x: Any,
    *,
    alpha: float = 0.02,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def leaky_relu_grad(
    x: Any,
    out_grad: Any,
    *,
    alpha: float = 0.02,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def less_equal(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def less_than(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def linear_interp(
    x: Any,
    like: Any = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "linear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def linear_interp_grad(
    x: Any,
    like: Any,
    out_grad: Any,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "linear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def log(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def log_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def log_softmax(
    x: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def log_softmax_grad(
    x: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def lrn(
    x: Any,
    *,
    data_format: str = "NCHW",
    n: int = 5,
    k: float = 2.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def lrn_grad(
    x: Any,
    out_grad: Any,
    *,
    data_format: str = "NCHW",
    n: int = 5,
    k: float = 2.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def matmul(
    x: Any,
    y: Any,
    *,
    transpose_X: bool = False,
    transpose_Y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _MatmulGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any

def matmul_grad(
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    transpose_X: bool = False,
    transpose_Y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> _MatmulGradResult: ...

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
def maxout(
    x: Any,
    *,
    groups: int,
    axis: int = 1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def maxout_grad(
    x: Any,
    out_grad: Any,
    *,
    groups: int,
    axis: int = 1,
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

class _MomentumResult(NamedTuple):
    paramout: Any
    velocityout: Any

def momentum(
    param: Any,
    grad: Any,
    velocity: Any,
    learningrate: Any,
    masterparam: Any = None,
    *,
    weight_decay: float = 0.0,
    mu: float = 0.9,
    use_nesterov: bool = False,
    name: str | None = None,
    stream: object = None,
) -> _MomentumResult: ...
def nearest_interp(
    x: Any,
    like: Any = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "nearest",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def nearest_interp_grad(
    x: Any,
    like: Any,
    out_grad: Any,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "nearest",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _NmsResult(NamedTuple):
    indices: Any
    count: Any

def nms(
    boxes: Any,
    scores: Any,
    *,
    iou_threshold: float,
    score_threshold: float | None = None,
    max_output: int | None = None,
    box_format: str = "corners",
    name: str | None = None,
    stream: object = None,
) -> _NmsResult: ...
def not_equal(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def offsets_to_mask1d(
    offsets: Any,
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
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def offsets_to_mask2d(
    offsets: Any,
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
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def offsets_to_mask3d(
    offsets: Any,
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
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def one_hot(
    x: Any,
    *,
    depth: int,
    dtype: object = "float32",
    allow_out_of_range: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def one_hot_v2(
    x: Any,
    *,
    depth: int,
    dtype: object = "float32",
    allow_out_of_range: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pad(
    x: Any,
    *,
    paddings: int | Sequence[int],
    mode: str = "constant",
    pad_value: float = 0.0,
    row_major: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pad2d(
    x: Any,
    *,
    paddings: int | Sequence[int],
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pad2d_grad(
    x: Any,
    out_grad: Any,
    *,
    paddings: int | Sequence[int],
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pad_by(
    x: Any,
    cells: Any,
    *,
    mode: str = "constant",
    pad_value: float = 0.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pad_by_grad(
    x: Any,
    cells: Any,
    out_grad: Any,
    *,
    mode: str = "constant",
    pad_value: float = 0.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pad_grad(
    x: Any,
    out_grad: Any,
    *,
    paddings: int | Sequence[int],
    mode: str = "constant",
    pad_value: float = 0.0,
    row_major: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pixel_shuffle(
    x: Any,
    *,
    upscale_factor: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pixel_unshuffle(
    x: Any,
    *,
    downscale_factor: int = 1,
    data_format: str = "NCHW",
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
def pow(
    x: Any,
    *,
    factor: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def pow_grad(
    x: Any,
    out_grad: Any,
    *,
    factor: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def prelu(
    x: Any,
    alpha: Any,
    *,
    mode: str = "all",
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _PreluGradResult(NamedTuple):
    x_grad: Any
    alpha_grad: Any

def prelu_grad(
    x: Any,
    alpha: Any,
    out_grad: Any,
    *,
    mode: str = "all",
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _PreluGradResult: ...
def reduce_max(
    x: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_max_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_mean(
    x: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_mean_grad(
    x: Any,
    out_grad: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_min(
    x: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_min_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_sum(
    x: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reduce_sum_grad(
    x: Any,
    out_grad: Any,
    *,
    dim: int | Sequence[int] = (0,),
    keep_dim: bool = False,
    reduce_all: bool = False,
    in_dtype: object = None,
    out_dtype: object = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def relu(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def relu_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reshape(
    x: Any,
    *,
    shape: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reshape_as(
    x: Any,
    like: Sequence[Any] | None = None,
    *,
    shape: int | Sequence[int],
    factors: int | Sequence[int] = (),
    zero_keeps: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reshape_as_grad(
    x: Any,
    like: Sequence[Any] | None,
    out_grad: Any,
    *,
    shape: int | Sequence[int],
    factors: int | Sequence[int] = (),
    zero_keeps: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def reshape_grad(
    x: Any,
    out_grad: Any,
    *,
    shape: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def resize(
    x: Any,
    like: Any = None,
    scales: Sequence[Any] | None = None,
    *,
    size: int | Sequence[int] | None = None,
    scale: float | Sequence[float] | None = None,
    mode: str = "linear",
    antialias: bool = False,
    coordinates: str = "half_pixel",
    rounding: str = "half_up",
    cubic_a: float = -0.75,
    lobes: int = 3,
    exclude_outside: bool = False,
    fit: str = "stretch",
    roi: float | Sequence[float] | None = None,
    extrapolation_value: float = 0.0,
    recompute_scale: bool = False,
    scale_arithmetic: str = "exact",
    float32_coordinates: bool = False,
    phases: int = 0,
    keep_equal_axes: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def resize_grad(
    x: Any,
    like: Any,
    scales: Sequence[Any] | None,
    out_grad: Any,
    *,
    size: int | Sequence[int] | None = None,
    scale: float | Sequence[float] | None = None,
    mode: str = "linear",
    antialias: bool = False,
    coordinates: str = "half_pixel",
    rounding: str = "half_up",
    cubic_a: float = -0.75,
    lobes: int = 3,
    exclude_outside: bool = False,
    fit: str = "stretch",
    roi: float | Sequence[float] | None = None,
    extrapolation_value: float = 0.0,
    recompute_scale: bool = False,
    scale_arithmetic: str = "exact",
    float32_coordinates: bool = False,
    phases: int = 0,
    keep_equal_axes: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def rint(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def rint_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def roi_align(
    x: Any,
    rois: Any,
    roislod: Any = None,
    batchindices: Any = None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    data_format: str = "NCHW",
    sampling_ratio: int = -1,
    aligned: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _RoiAlignGradResult(NamedTuple):
    x_grad: Any
    rois_grad: Any
    roislod_grad: Any
    batchindices_grad: Any

def roi_align_grad(
    x: Any,
    rois: Any,
    roislod: Any,
    batchindices: Any,
    out_grad: Any,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    data_format: str = "NCHW",
    sampling_ratio: int = -1,
    aligned: bool = False,
    name: str | None = None,
    stream: object = None,
) -> _RoiAlignGradResult: ...
def roi_pool(
    x: Any,
    rois: Any,
    roislod: Any = None,
    batchindices: Any = None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _RoiPoolGradResult(NamedTuple):
    x_grad: Any
    rois_grad: Any
    roislod_grad: Any
    batchindices_grad: Any

def roi_pool_grad(
    x: Any,
    rois: Any,
    roislod: Any,
    batchindices: Any,
    argmax: Any,
    out_grad: Any,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> _RoiPoolGradResult: ...
def scale(
    x: Any,
    *,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def scatter_rows(
    x: Any,
    index: Any,
    updates: Any,
    *,
    reduction: str = "none",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sgd(
    param: Any,
    grad: Any,
    learningrate: Any,
    masterparam: Any = None,
    *,
    weight_decay: float = 0.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sigmoid(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sigmoid_cross_entropy_with_logits(
    x: Any,
    label: Any,
    *,
    ignore_index: int = -100,
    normalize: bool = False,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _SigmoidCrossEntropyWithLogitsGradResult(NamedTuple):
    x_grad: Any
    label_grad: Any

def sigmoid_cross_entropy_with_logits_grad(
    x: Any,
    label: Any,
    out_grad: Any,
    *,
    ignore_index: int = -100,
    normalize: bool = False,
    name: str | None = None,
    stream: object = None,
) -> _SigmoidCrossEntropyWithLogitsGradResult: ...
def sigmoid_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sin(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sin_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def size_values(
    like: Sequence[Any] | None = None,
    *,
    steps: str | Sequence[str],
    results: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sized(
    like: Sequence[Any] | None = None,
    *,
    steps: str | Sequence[str],
    results: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def smooth_l1_loss(
    x: Any,
    y: Any,
    insideweight: Any = None,
    outsideweight: Any = None,
    *,
    sigma: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _SmoothL1LossGradResult(NamedTuple):
    x_grad: Any
    y_grad: Any
    insideweight_grad: Any
    outsideweight_grad: Any

def smooth_l1_loss_grad(
    x: Any,
    y: Any,
    insideweight: Any,
    outsideweight: Any,
    out_grad: Any,
    *,
    sigma: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> _SmoothL1LossGradResult: ...
def softmax(
    x: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def softmax_grad(
    x: Any,
    out: Any,
    out_grad: Any,
    *,
    axis: int = -1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def softmax_with_cross_entropy(
    logits: Any,
    label: Any,
    *,
    axis: int = -1,
    ignore_index: int = -100,
    soft_label: bool = False,
    numeric_stable_mode: bool = True,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _SoftmaxWithCrossEntropyGradResult(NamedTuple):
    logits_grad: Any
    label_grad: Any

def softmax_with_cross_entropy_grad(
    logits: Any,
    label: Any,
    loss_grad: Any,
    *,
    axis: int = -1,
    ignore_index: int = -100,
    soft_label: bool = False,
    numeric_stable_mode: bool = True,
    name: str | None = None,
    stream: object = None,
) -> _SoftmaxWithCrossEntropyGradResult: ...
def softplus(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def softplus_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def split(
    x: Any,
    *,
    axis: int = 0,
    num: int = 0,
    sections: int | Sequence[int] = (),
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def spp(
    x: Any,
    *,
    pyramid_height: int,
    pooling_type: str,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def spp_grad(
    x: Any,
    mask: Any,
    out_grad: Any,
    *,
    pyramid_height: int,
    pooling_type: str,
    data_format: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sqrt(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sqrt_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def squeeze(
    x: Any,
    *,
    axes: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def squeeze_grad(
    x: Any,
    out_grad: Any,
    *,
    axes: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def stochastic_pool2d(
    x: Any,
    step: Any = None,
    *,
    ksize: int | Sequence[int],
    strides: int | Sequence[int] = (1, 1),
    is_test: bool = False,
    data_format: str = "NCHW",
    seed: int = 0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _StochasticPool2dGradResult(NamedTuple):
    x_grad: Any
    step_grad: Any

def stochastic_pool2d_grad(
    x: Any,
    step: Any,
    mask: Any,
    out_grad: Any,
    out: Any = None,
    *,
    ksize: int | Sequence[int],
    strides: int | Sequence[int] = (1, 1),
    is_test: bool = False,
    data_format: str = "NCHW",
    seed: int = 0,
    name: str | None = None,
    stream: object = None,
) -> _StochasticPool2dGradResult: ...
def strided_slice(
    x: Any,
    *,
    axes: int | Sequence[int],
    starts: int | Sequence[int],
    ends: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def strided_slice_grad(
    x: Any,
    out_grad: Any,
    *,
    axes: int | Sequence[int],
    starts: int | Sequence[int],
    ends: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def sum(
    x: Sequence[Any],
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def swish(
    x: Any,
    *,
    beta: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def swish_grad(
    x: Any,
    out_grad: Any,
    *,
    beta: float = 1.0,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def tanh(
    x: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def tanh_grad(
    x: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _TopKResult(NamedTuple):
    out: Any
    indices: Any

def top_k(
    x: Any,
    like: Any = None,
    *,
    k: int = 1,
    name: str | None = None,
    stream: object = None,
) -> _TopKResult: ...
def top_k_grad(
    x: Any,
    like: Any,
    indices: Any,
    out_grad: Any,
    *,
    k: int = 1,
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def transpose(
    x: Any,
    *,
    axis: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def trilinear_interp(
    x: Any,
    like: Any = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "trilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def trilinear_interp_grad(
    x: Any,
    like: Any,
    out_grad: Any,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "trilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def uniform_random(
    step: Any = None,
    *,
    shape: int | Sequence[int],
    dtype: object = "float32",
    seed: int = 0,
    min: float = -1.0,
    max: float = 1.0,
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
def unsqueeze(
    x: Any,
    *,
    axes: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def unsqueeze_grad(
    x: Any,
    out_grad: Any,
    *,
    axes: int | Sequence[int],
    name: str | None = None,
    stream: object = None,
) -> Any: ...
def where(
    condition: Any,
    x: Any,
    y: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> Any: ...

class _WhereGradResult(NamedTuple):
    condition_grad: Any
    x_grad: Any
    y_grad: Any

def where_grad(
    condition: Any,
    x: Any,
    y: Any,
    out_grad: Any,
    *,
    name: str | None = None,
    stream: object = None,
) -> _WhereGradResult: ...
