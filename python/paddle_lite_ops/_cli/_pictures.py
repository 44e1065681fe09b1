"""Pictures as the inputs and the outputs of `plo run`."""

import argparse
import colorsys
import importlib.util
import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph._feeds import Declared, spell

SUFFIXES = (".png", ".jpg", ".jpeg")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LONGEST_SIDE = 1 << 14


def _number(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise argparse.ArgumentTypeError(f"must be a number or a ratio, got {text!r}") from None


def _numbers(text: str) -> list[float]:
    return list(map(_number, text.split(",")))


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d{0,4})x([1-9]\d{0,4})", text)
    if found is None or max(map(int, found.groups())) > _LONGEST_SIDE:
        raise argparse.ArgumentTypeError(
            f"must be WIDTHxHEIGHT, each up to {_LONGEST_SIDE}, got {text!r}"
        )
    return int(found[1]), int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "pictures",
        "A value v from 0 to 255 reaches a floating-point input as (v * SCALE - MEAN) / STD.",
    )
    group.add_argument("--scale", type=_number, help="by default 1/255")
    group.add_argument(
        "--mean", type=_numbers, help="one, or one for each channel, as in 0.5,0.4,0.4"
    )
    group.add_argument("--std", type=_numbers, help="likewise")
    group.add_argument("--bgr", action="store_true", help="the model has blue first")
    group.add_argument(
        "--size",
        type=_size,
        metavar="WxH",
        help="by default the input's, or if that is open the picture's",
    )
    group.add_argument(
        "--picture",
        choices=["auto", "image", "map", "classes"],
        help="with --output, also write each output that is shaped like an image to DIR/NAME.png",
    )


def _require_pillow() -> None:
    if importlib.util.find_spec("PIL") is None:
        raise ModuleNotFoundError(
            "pictures need the Pillow package: pip install pillow", name="PIL"
        )


def _scaling(
    arguments: argparse.Namespace, channels: int
) -> tuple[float, NDArray[Any], NDArray[Any]]:
    scale = 1 / 255 if arguments.scale is None else arguments.scale
    mean, deviation = np.array(arguments.mean or [0.0]), np.array(arguments.std or [1.0])
    if not {len(mean), len(deviation)} <= {1, channels}:
        raise ValueError(
            f"--mean and --std must have 1 entry, or one for each of {channels} channels"
        )
    if scale == 0 or not deviation.all():
        raise ValueError("--scale and --std must not be 0")
    return scale, mean, deviation


def _swapped(pixels: NDArray[Any], arguments: argparse.Namespace) -> NDArray[Any]:
    channels = pixels.shape[-1]
    return pixels[..., [2, 1, 0, 3][:channels]] if arguments.bgr and channels > 1 else pixels


def _has_channels_last(shape: Sequence[int], otherwise: bool = False) -> bool:
    first, last = (size in _MODES for size in (shape[-3], shape[-1]))
    return otherwise if first == last else last


def _read_pixels(path: str, channels: int, size: Sequence[int]) -> NDArray[Any]:
    """[height, width, channels], from 0 to 255. A side of -1 is the picture's own."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with open(path, "rb") as file:
        try:
            picture = ImageOps.exif_transpose(Image.open(file, formats=["PNG", "JPEG"]))
        except UnidentifiedImageError:
            raise ValueError(f"{path!r} is no PNG or JPEG") from None
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"cannot read {path!r}: {error}") from None
    if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip.
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    width, height = (
        own if side < 0 else side for side, own in zip(size, picture.size, strict=True)
    )
    picture = picture.convert("RGBA").convert(_MODES[channels])
    return np.atleast_3d(np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)))


def read_picture(
    path: str, name: str, declared: Declared, arguments: argparse.Namespace
) -> NDArray[Any]:
    _require_pillow()
    dtype, shape = declared[0], list(declared[1] if declared[1] is not None else [-1] * 4)
    if dtype is None or len(shape) not in (3, 4) or dtype.name in ("bool", "int8"):
        raise ValueError(f"the input {name!r} cannot take a picture: it is {spell(*declared)}")
    is_last = _has_channels_last(shape)
    height, width, channels = shape[-3:] if is_last else [*shape[-2:], shape[-3]]
    if channels != -1 and channels not in _MODES:
        raise ValueError(
            f"the input {name!r} must have 1, 3 or 4 channels for a picture, got {spell(*declared)}"
        )
    if channels < 0:  # The first of three axes is then a batch of grey images.
        channels = 1 if len(shape) == 3 else 3
    pixels = _read_pixels(path, channels, arguments.size or (width, height))
    values = _swapped(pixels, arguments)
    if dtype.kind not in "iu":
        scale, mean, deviation = _scaling(arguments, values.shape[-1])
        values = (values * scale - mean) / deviation
    elif arguments.scale is not None or arguments.mean or arguments.std:
        raise ValueError(
            f"the input {name!r} takes the values from 0 to 255 in {dtype}: leave out the scaling"
        )
    values = values.astype(dtype) if is_last else values.astype(dtype).transpose(2, 0, 1)
    return values if len(shape) == 3 else values[None]


def _colours(classes: NDArray[Any]) -> NDArray[Any]:
    """Black for 0. Steps of the golden ratio keep the hues of any few classes apart."""
    hues = (number * (math.sqrt(5) - 1) / 2 % 1 for number in range(1, 256))
    palette = np.array([(0, 0, 0), *(colorsys.hsv_to_rgb(hue, 0.75, 255) for hue in hues)])
    colours: NDArray[Any] = palette[classes.astype(np.int64) % 256]
    return colours


def _drawn(values: NDArray[Any], arguments: argparse.Namespace) -> NDArray[Any]:
    """From [height, width, channels] to values from 0 to 255."""
    kind, channels, is_whole = arguments.picture, values.shape[-1], values.dtype.kind in "iub"
    if kind == "auto":
        kind = (
            "image" if channels == 3 else ("map" if channels == 1 and not is_whole else "classes")
        )
    if kind == "classes":
        return _colours(values[..., 0] if channels == 1 else values.astype(float).argmax(-1))
    if channels not in _MODES:
        raise ValueError(f"--picture {kind} needs 1, 3 or 4 channels, got {channels}")
    values = values.astype(float)
    if kind == "map":
        finite = values[np.isfinite(values)]
        least, most = (finite.min(), finite.max()) if finite.size else (0, 1)
        return np.asarray((values - least) * (255 / (most - least or 1)))
    if not is_whole:
        scale, mean, deviation = _scaling(arguments, channels)
        values = (values * deviation + mean) / scale
    return _swapped(values, arguments)


def write_pictures(
    stem: Path, array: NDArray[Any], inputs: Iterable[NDArray[Any]], arguments: argparse.Namespace
) -> list[Path]:
    """One for each of the batch; none unless the array is shaped like images.

    Where its shape does not tell the layout, it is that of the inputs.
    """
    _require_pillow()
    from PIL import Image

    if array.ndim not in (3, 4) or array.size == 0:
        return []
    usual = any(one.ndim in (3, 4) and _has_channels_last(one.shape) for one in inputs)
    images, is_last = array, _has_channels_last(array.shape, usual)
    if array.ndim == 3 and array.dtype.kind == "i":  # A batch of classes.
        images, is_last = array[..., None], True
    elif array.ndim == 3:
        images = array[None]
    paths = []
    for number, values in enumerate(images if is_last else images.transpose(0, 2, 3, 1)):
        pixels = np.rint(np.nan_to_num(_drawn(values, arguments)).clip(0, 255)).astype(np.uint8)
        paths.append(stem.with_name(f"{stem.name}{f'#{number}' * (len(images) > 1)}.png"))
        Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(paths[-1])
    return paths
