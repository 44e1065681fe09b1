"""A small case for each built-in op."""

import numpy as np

import paddle_lite_ops as plo


def noise(*shape, dtype="float32"):
    return np.asarray(np.random.default_rng([len(shape), *shape]).standard_normal(shape)).astype(
        dtype
    )


def sampling_cases():
    images, volumes = noise(2, 4, 5, 6), noise(2, 3, 3, 4, 5)
    yield "resize", [images], {"scale": [1.7, 0.6], "mode": "cubic", "antialias": True}
    yield "resize", [volumes, noise(1, 1, 2, 7, 19)], {"coordinates": "align_corners"}
    crop = {"coordinates": "tf_crop_and_resize", "roi": [0.9, -0.2], "extrapolation_value": 2}
    yield "resize", [noise(2, 3, 9)], crop | {"size": 7}
    yield "nearest_interp", [images], {"scale": 2}
    yield "linear_interp", [noise(2, 3, 9)], {"out_w": 20}
    yield "bilinear_interp", [images], {"out_h": 3, "out_w": 9, "align_corners": False}
    yield "bicubic_interp", [images], {"out_h": 3, "out_w": 9, "data_layout": "NHWC"}
    yield "trilinear_interp", [volumes], {"scale": 1.5}
    yield "pad2d", [images], {"paddings": [1, 0, 2, 3], "mode": "reflect"}
    yield "pixel_shuffle", [images], {"upscale_factor": 2}
    yield "pixel_unshuffle", [noise(2, 3, 4, 6)], {"downscale_factor": 2}
    yield "contiguous", [images], {}
    yield "gather_from_planes", [images, np.arange(48).reshape(2, 4, 2, 3) % 7 * 6 - 1], {}
    yield "grid_sampler", [noise(2, 32, 3, 2), noise(2, 3, 2, 2)], {"align_corners": False}
    warp = {"mode": "bicubic", "padding_mode": "reflection"}
    yield "grid_sampler", [volumes, noise(2, 2, 1, 3, 3)], warp
    yield "affine_grid", [noise(2, 2, 3)], {"output_shape": [2, 1, 3, 4]}
    yield "affine_grid", [noise(2, 3, 4), volumes], {"align_corners": False}
    boxes = np.float32([[1, 0.3, 1.2, 4.1, 3.9], [0, -2, -1, 3, 9], [1, 2, 2, 2.4, 2.2]])
    for type in ("roi_align", "roi_pool"):
        yield type, [noise(2, 32, 4, 3), boxes], {"pooled_height": 2, "pooled_width": 3}
    yield "nms", [np.cumsum(abs(noise(2, 40, 4)), 2), noise(2, 3, 40)], {"iou_threshold": 0.2}
    samples = np.full((2, 4, 2), 0.3, "float32")
    yield "fractional_max_pool", [images, samples], {"ksize": 2, "output_size": [3, 4]}
    yield "fractional_max_pool", [volumes], {"ksize": 2, "output_size": 2, "seed": 5}
    for is_test in (False, True):
        window = {"ksize": 3, "strides": 2, "is_test": is_test, "seed": 1}
        yield "stochastic_pool2d", [1 + abs(images)], window
    for kind in ("max", "avg"):
        yield "spp", [images], {"pyramid_height": 2, "pooling_type": kind}
    yield "maxout", [images], {"groups": 2}
    yield "depth_max_pool", [images], {"out_channels": 3}


def training_cases():
    images, rate = noise(2, 4, 5, 6), np.float32([0.1])
    for type in ("cos", "gelu", "assign"):
        yield type, [images], {}
    yield "gelu", [images], {"approximate": True}
    yield "swish", [images], {"beta": 1.5}
    yield "floor", [np.round(4 * images) + 0.5], {}
    for name in ("sub", "max", "min"):
        yield (
            f"elementwise_{name}",
            [np.round(4 * images), np.float32([0.5, -1.5, 2.5, 0.5])],
            {"axis": 1},
        )
    yield "elementwise_sub", [noise(2, 1, 5), noise(2, 3, 5)], {}
    yield "elementwise_pow", [1 + abs(noise(2, 1, 5)), noise(2, 3, 1)], {}
    for type in ("less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"):
        yield type, [np.round(images), np.round(noise(6))], {}
    yield "where", [images > 0, noise(2, 4, 1, 6), noise(6)], {}
    clear = np.round(4 * images) + 0.5
    for mode, slopes in (("all", noise(1)), ("channel", noise(4)), ("element", noise(4, 5, 6))):
        yield "prelu", [clear, slopes], {"mode": mode}
    for attrs in (
        {"seed": 3},
        {"seed": 3, "dropout_implementation": "upscale_in_train"},
        {"is_test": True},
    ):
        yield "dropout", [images], attrs
    yield "squeeze", [noise(2, 1, 3, 1)], {"axes": [1, -1]}
    yield "unsqueeze", [noise(2, 3)], {"axes": [1, -1]}
    yield "split", [images], {"axis": 1, "sections": [1, -1, 1]}
    yield "gather", [images, np.array([[3, -1], [0, 3]])], {"axis": 2}
    yield "one_hot", [np.array([[2], [0]])], {"depth": 3}
    yield "one_hot_v2", [np.int32([[2, 1], [0, 1]])], {"depth": 3, "dtype": "float64"}
    yield "top_k", [np.random.default_rng(0).permutation(111).reshape(3, 37).astype("f")], {"k": 4}
    yield "accuracy", [noise(3, 2), np.array([[0, 1], [2, 0], [1, 2]]), np.array([1, 1, 1])], {}
    labels = np.where(images > 1, -100, abs(np.tanh(images[::-1])))
    yield "sigmoid_cross_entropy_with_logits", [images, labels], {"normalize": True}
    yield "smooth_l1_loss", [clear / 4, 0 * images, 1 + 0 * images, abs(images)], {"sigma": 1.25}
    yield "increment", [np.array(5)], {"step": 2}
    yield "adamw", [images, -images, rate, 2 * images, abs(images), 9 * rate, 8 * rate], {}


def inference_cases():
    images, whole = noise(2, 4, 5, 6), np.round(9 * noise(2, 4, 5)).astype("int32")
    for type in ("sin", "softplus"):
        yield type, [images], {}
    for type in ("hard_swish", "rint"):
        yield type, [np.round(4 * images) + 0.25], {}
    for type in ("elementwise_floordiv", "elementwise_mod"):
        yield type, [whole, np.int32([3, -2, 1, 0, 5])], {}
    yield "elementwise_mod", [images, 1 + abs(noise(6))], {"truncate": True}
    yield "cumsum", [images], {"axis": 1, "exclusive": True}
    yield "cumprod", [whole], {"reverse": True}
    yield "scatter_rows", [noise(5, 3), np.array([4, -5, 4]), noise(3, 3)], {"reduction": "add"}
    yield "top_k", [np.float32([[3, 1, 4, 2], [9, 5, 6, 7]]), noise(3)], {}
    cells = np.zeros((0, 0, 1, 0, 0, 0, 2, 1), "uint8")
    yield "pad_by", [images, cells], {"mode": "reflect"}
    yield "crop_by", [images, cells], {}
    steps = {"steps": ["size 0 0", "size 0 2", "add 0 1"], "results": [2, 0]}
    for type in ("sized", "size_values"):
        yield type, [[images]], steps
    layer = [noise(2, 3, 5), noise(4, 5), noise(4), noise(2, 3, 4)]
    yield "fused_linear", layer, {"activation": "gelu"}
    gated = [images, noise(3, 4, 1, 1), noise(3), noise(2, 3, 5, 6), noise(2, 4, 1, 1)]
    yield "fused_conv2d", gated, {"activation": "silu"}


def built_in_cases():
    yield from inference_cases()
    yield from sampling_cases()
    yield from training_cases()
    for rank in (1, 2, 3):
        sizes, window = (5, 4, 6)[-rank:], (2, 2, 3)[-rank:]
        x, attrs = noise(2, 4, *sizes), {"strides": 2, "paddings": 1}
        yield f"max_pool{rank}d_with_index", [x], attrs | {"ksize": window}
        for kind in ("max", "avg", "lp"):
            yield f"pool{rank}d", [x], attrs | {"ksize": window, "pooling_type": kind}
        pooled = getattr(plo.ops, f"max_pool{rank}d_with_index")(x, ksize=window, **attrs)
        yield ("unpool" if rank == 2 else f"unpool{rank}d"), [*pooled, x], {}
        offsets = np.arange(pooled[0].size, dtype="uint8") % 3
        yield f"offsets_to_mask{rank}d", [offsets, x], attrs | {"ksize": window}
        yield f"conv{rank}d", [x, noise(3, 4, *window), noise(3)], attrs
        yield f"conv{rank}d", [x, noise(4, 1, *window)], {"groups": 4, "padding_algorithm": "SAME"}
        yield f"conv{rank}d_transpose", [x, noise(4, 3, *window), noise(6)], attrs | {"groups": 2}
    images, rate = noise(2, 4, 5, 6), np.float32([0.1])
    yield "depthwise_conv2d", [images, noise(4, 1, 3, 3), noise(4)], {"strides": 2}
    yield (
        "depthwise_conv2d_transpose",
        [images, noise(4, 1, 3, 3), noise(4), noise(2, 1, 12, 13)],
        {"strides": 2},
    )
    for type in (
        "relu",
        "leaky_relu",
        "mean",
        "softmax",
        "log_softmax",
        "arg_max",
        "fill_zeros_like",
        "fill_any_like",
    ):
        yield type, [images], {}
    for type in ("abs", "erf", "exp", "sigmoid", "tanh"):
        yield type, [images], {}
    for type, attrs in (("log", {}), ("sqrt", {}), ("pow", {"factor": -1.5})):
        yield type, [1 + abs(images)], attrs
    whole = np.round(4 * images)  # Stays clear of the bounds.
    bounds = {"min": -2.5, "max": 3.5}
    yield "clip", [whole], bounds
    yield "affine_channel", [whole, *np.float32([[1, -2, 3, 1], [0, 1, -1, 2]])], bounds
    yield "lrn", [images], {"n": 4, "alpha": 0.3}
    yield "lrn", [images], {"n": 3, "alpha": 0.3, "beta": 0.6, "data_format": "NHWC"}
    yield "transpose", [images], {"axis": [0, 3, 1, 2]}
    cuts = {"axes": [-1, 1], "starts": [-2, 1], "ends": [-99, 99], "strides": [-2, 1]}
    yield "strided_slice", [images], cuts
    for mode in ("constant", "replicate", "reflect", "circular", "symmetric"):
        yield "pad", [images], {"paddings": [0, 0, 0, 0, 1, 0, 2, 7], "mode": mode, "pad_value": 3}
    yield "flatten_mask", [np.arange(48).reshape(2, 4, 2, 3) % 30, images], {"column_major": True}
    yield "reshape_as", [images, [noise(2, 3)]], {"shape": [2, -1], "factors": [0, 0, 0]}
    yield "fill_as", [[images]], {"shape": [2, 3], "factors": [0, 0, 0, 0, 0, 3], "value": 7}
    for rank in (1, 2, 3):
        x, residual = (np.round(noise(2, 4, *[size] * rank)) for size in (4, 3))
        for inputs in (4, 1):
            filter, bias = np.round(noise(4, inputs, *[2] * rank)), np.float32([1, 0, -1, 2])
            yield (
                f"fused_conv{rank}d",
                [x, filter, bias, residual],
                bounds | {"groups": 4 // inputs},
            )
    yield "elementwise_div", [images, 1 + abs(noise(4))], {"axis": 1}
    yield "elementwise_div", [noise(2, 1, 5), 1 + abs(noise(2, 3, 5))], {}
    for name in ("sum", "mean", "max", "min"):
        yield f"reduce_{name}", [images], {"dim": [1, -1], "keep_dim": True}
        yield f"reduce_{name}", [images], {"dim": [2]}
    yield "scale", [images], {"scale": 3, "bias": 1}
    for dtype in ("float64", "float16", "bfloat16"):
        yield "cast", [images], {"out_dtype": dtype}
    yield "reshape", [images], {"shape": [0, 2, -1]}
    yield "sum", [[images, 2 * images, -images]], {}
    yield "concat", [[images, noise(2, 1, 5, 6)]], {"axis": 1}
    for type in ("elementwise_add", "elementwise_mul"):
        yield type, [images, noise(4)], {"axis": 1}
        yield type, [noise(2, 1, 5), noise(2, 3, 1)], {}
    yield "matmul", [noise(2, 1, 3, 4), noise(3, 5, 4)], {"transpose_Y": True}
    for is_test in (False, True):
        yield (
            "batch_norm",
            [images, noise(4), -noise(4), 2 * noise(4), 1 + abs(noise(4))],
            {"is_test": is_test},
        )
    yield "instance_norm", [images, noise(4)], {}
    yield "group_norm", [images, noise(4), -noise(4)], {"groups": 2}
    yield "layer_norm", [noise(5, 2, 6), noise(12), -noise(12)], {}
    yield "fused_norm", [images, noise(4), -noise(4)], {"activation": "silu"}
    yield "fused_norm", [noise(2, 4, 5, 6), noise(4)], {"pool_ksize": 3, "pool_padding": 1}
    yield "softmax_with_cross_entropy", [noise(3, 40), np.array([7, -100, 39])], {}
    yield "softmax_with_cross_entropy", [images, abs(images)], {"soft_label": True, "axis": 1}
    yield "fill_constant", [], {"shape": [3, 5], "value": 2}
    yield "assign_value", [], {"shape": [3], "values": [1, 2, 3]}
    for type in ("uniform_random", "gaussian_random"):
        yield type, [], {"shape": [3, 5]}
    yield "sgd", [images, -images, rate], {}
    yield "momentum", [images, -images, 2 * images, rate], {}
    yield "adam", [images, -images, rate, 2 * images, abs(images), 9 * rate, 8 * rate], {}
