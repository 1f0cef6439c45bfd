"""Operations that move pixels. Each takes a Pillow image or a tensor shaped (..., C, H, W), and returns the same."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import rushlight as rl
from rushlight._core import Tensor
from rushlight.nn import functional as F

from ._convert import Picture, get_dimensions, white

Extent = int | Sequence[int]
Fill = float | Sequence[float] | None


class InterpolationMode(enum.Enum):
    """How pixels are resampled. The last three are for Pillow images only. Pillow's own constants also convert."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> "InterpolationMode":
        if not isinstance(value, int):
            raise TypeError(f"interpolation must be an InterpolationMode or a Pillow filter, found {value!r}")
        return cls[Image.Resampling(value).name]


def _pillow_filter(interpolation: InterpolationMode) -> Image.Resampling:
    return Image.Resampling[InterpolationMode(interpolation).name.removesuffix("_EXACT")]


def _pillow_fill(img: Image.Image, fill: Fill) -> Any:
    bands, kind = len(img.getbands()), float if img.mode == "F" else int
    values = [kind(value) for value in (fill if isinstance(fill, Sequence) else [fill or 0])]
    if len(values) not in (1, bands):
        raise ValueError(f"fill must be one number, or one for each of the image's {bands} channels, found {fill}")
    return values[0] if bands == 1 else tuple(values * (bands // len(values)))


def pair(name: str, value: Any) -> tuple[Any, Any]:
    """One number for both axes, or one for each."""
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(values) not in (1, 2):
        raise ValueError(f"{name} must be one number or two, found {value}")
    return values[0], values[-1]


def as_float_batch(img: Tensor, operation: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply an operation on (N, C, H, W) floats to an image of any dtype and leading dimensions."""
    batch = img.reshape(-1, *get_dimensions(img))
    result = operation(batch if img.dtype in (rl.float32, rl.float64) else batch.float())
    if not img.is_floating_point():
        result = result.round() if img.dtype == rl.bool else result.round().clamp(max=white(img.dtype))
        result = result if img.dtype.is_signed else result.clamp(min=0)
    return result.to(img.dtype).reshape(*img.shape[:-2], *result.shape[-2:])


def _resized_shape(height: int, width: int, size: Extent, max_size: int | None) -> tuple[int, int]:
    if isinstance(size, Sequence) and len(size) != 1:
        if max_size is not None:
            raise ValueError("resize: max_size applies only when size is one number, the shorter side")
        return pair("size", size)
    short = pair("size", size)[0]
    long = int(short * max(height, width) / min(height, width))
    if max_size is not None:
        if max_size <= short:
            raise ValueError(f"resize: max_size={max_size} must be more than size={short}")
        if long > max_size:
            short, long = int(short * max_size / long), max_size
    return (short, long) if height < width else (long, short)


def resize(
    img: Picture,
    size: Extent,
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Scale to `(height, width)`, or so that the shorter side is `size`. Pillow images are always antialiased."""
    _, height, width = get_dimensions(img)
    shape, mode = _resized_shape(height, width, size, max_size), InterpolationMode(interpolation).value
    if shape == (height, width):
        return img
    if isinstance(img, Image.Image):
        return img.resize(shape[::-1], _pillow_filter(interpolation))
    smooth = bool(antialias) and mode in ("bilinear", "bicubic")
    return as_float_batch(img, lambda batch: F.interpolate(batch, shape, mode=mode, antialias=smooth))


def pad(img: Picture, padding: Extent, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Add a border of `padding`: one number, `(sides, top and bottom)` or `(left, top, right, bottom)`."""
    _, height, width = get_dimensions(img)
    sides = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"pad: padding must be 1, 2 or 4 numbers, found {padding}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"pad: padding_mode must be constant, edge, reflect or symmetric, found {padding_mode!r}")
    left, top, right, bottom = sides * (4 // len(sides))
    if padding_mode == "constant":
        if isinstance(img, Image.Image):
            return ImageOps.expand(img, (left, top, right, bottom), _pillow_fill(img, fill))
        if isinstance(fill, Sequence):
            raise TypeError(f"pad: a tensor takes one number as its fill, found {fill}")
        return F.pad(img, (left, right, top, bottom), value=fill or 0)

    def sources(size: int, before: int, after: int) -> np.ndarray:
        kept = np.arange(max(-before, 0), size - max(-after, 0))
        return np.pad(kept, (max(before, 0), max(after, 0)), padding_mode)  # type: ignore[call-overload]

    rows, columns = sources(height, top, bottom), sources(width, left, right)
    if isinstance(img, Tensor):
        for dim, index in (-2, rows), (-1, columns):
            img = img.index_select(dim, rl.as_tensor(index, device=img.device))
        return img
    padded = img.crop((0, 0, len(columns), len(rows)))  # This keeps the mode and palette.
    padded.frombytes(Image.fromarray(np.asarray(img)[rows][:, columns]).tobytes())
    return padded


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """The given box, with zeros where it lies outside the image."""
    _, rows, columns = get_dimensions(img)
    if height < 0 or width < 0:
        raise ValueError(f"crop: the height and width must be 0 or more, found {height} and {width}")
    if isinstance(img, Image.Image):
        return img.crop((left, top, left + width, top + height))
    border = [max(overhang, 0) for overhang in (-left, left + width - columns, -top, top + height - rows)]
    if any(border):
        img, top, left = F.pad(img, border), max(top, 0), max(left, 0)
    return img[..., top : top + height, left : left + width]


def center_crop(img: Picture, output_size: Extent) -> Picture:
    """The middle of the image, padded with zeros if the image is too small."""
    height, width = map(int, pair("output_size", output_size))
    _, rows, columns = get_dimensions(img)
    top, left = (round(spare / 2) if spare > 0 else int(spare / 2) for spare in (rows - height, columns - width))
    return crop(img, top, left, height, width)


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Extent,
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: Picture, size: Extent) -> tuple[Picture, ...]:
    """The four corners, row by row, and the centre."""
    (height, width), (_, rows, columns) = pair("size", size), get_dimensions(img)
    if height > rows or width > columns:
        raise ValueError(f"five_crop: {(height, width)} does not fit in an image of {(rows, columns)}")
    corners: Any = [crop(img, top, left, height, width) for top in (0, rows - height) for left in (0, columns - width)]
    return (*corners, center_crop(img, size))


def ten_crop(img: Picture, size: Extent, vertical_flip: bool = False) -> tuple[Picture, ...]:
    """`five_crop` of the image and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def hflip(img: Picture) -> Picture:
    """Swap left and right."""
    get_dimensions(img)
    return img.flip(-1) if isinstance(img, Tensor) else ImageOps.mirror(img)


def vflip(img: Picture) -> Picture:
    """Swap top and bottom."""
    get_dimensions(img)
    return img.flip(-2) if isinstance(img, Tensor) else ImageOps.flip(img)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Tensor:
    """Overwrite the box at row `i` and column `j` with `v`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase: expected a tensor, found {type(img).__name__}; put ToTensor() first")
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img


def _affine_map(
    angle: float, translate: Sequence[float], scale: float, shear: Sequence[float], center: Sequence[float]
) -> np.ndarray:
    """The 3x3 matrix that takes a point (x, y, 1) of the input to its place in the output."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    along_x, along_y = map(math.radians, shear)
    shears = np.array([[1, 0], [-math.tan(along_y), 1]]) @ [[1, -math.tan(along_x)], [0, 1]]
    matrix = np.eye(3)
    matrix[:2, :2] = scale * np.array([[cos, -sin], [sin, cos]]) @ shears
    matrix[:2, 2] = np.add(center, translate) - matrix[:2, :2] @ center
    return matrix


def _warp(
    img: Picture, matrix: np.ndarray, size: Sequence[int], interpolation: InterpolationMode, fill: Fill
) -> Picture:
    """Resample through `matrix` to an image of `size`, which is (width, height)."""
    inverse = np.linalg.inv(matrix)
    inverse /= inverse[2, 2]
    projective = bool(matrix[2, :2].any())
    if isinstance(img, Image.Image):
        resample, colour = _pillow_filter(interpolation), _pillow_fill(img, fill)
        kind, count = (Image.Transform.PERSPECTIVE, 8) if projective else (Image.Transform.AFFINE, 6)
        return img.transform((size[0], size[1]), kind, inverse.ravel()[:count].tolist(), resample, 1, colour)
    mode = InterpolationMode(interpolation).value
    if mode not in ("nearest", "bilinear"):
        raise ValueError(f"tensors are warped with nearest or bilinear interpolation, found {mode}")

    def sample(batch: Tensor) -> Tensor:
        like: dict[str, Any] = {"dtype": batch.dtype, "device": batch.device}
        # grid_sample's coordinates run from -1 to 1 across the input.
        steps = np.array([[2 / batch.size(3), 0, -1], [0, 2 / batch.size(2), -1], [0, 0, 1]]) @ inverse
        across, down, origin = rl.tensor(steps.T.tolist(), **like)
        xs, ys = (rl.arange(extent, **like)[:, None] + 0.5 for extent in size)
        points = xs * across + (ys * down + origin)[:, None]
        grid = (points[..., :2] / points[..., 2:]).expand(len(batch), -1, -1, -1)
        result = F.grid_sample(batch, grid, mode, align_corners=False)
        if fill is None:
            return result
        inside = F.grid_sample(rl.ones_like(batch[:, :1]), grid, mode, align_corners=False)
        blended = result * inside + rl.tensor(fill, **like).view(-1, 1, 1) * (1 - inside)
        return rl.where(inside > 1 - 1e-6, result, blended)  # a fill of NaN or infinity must stay outside

    return as_float_batch(img, sample)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[int],
    scale: float,
    shear: float | Sequence[float],
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear, scale and turn clockwise about `center` (angles in degrees), then move by `translate` pixels."""
    if scale <= 0 or len(translate) != 2:
        raise ValueError(f"affine: needs scale > 0 and translate=(x, y), found {scale} and {translate}")
    _, height, width = get_dimensions(img)
    shear = pair("shear", shear) if isinstance(shear, Sequence) else (shear, 0)
    matrix = _affine_map(angle, translate, scale, shear, center or (width / 2, height / 2))
    return _warp(img, matrix, (width, height), interpolation, fill)


def rotate(
    img: Picture,
    angle: float,
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Turn anticlockwise by `angle` degrees. With `expand` the result is large enough to hold the whole image."""
    _, height, width = get_dimensions(img)
    if isinstance(img, Image.Image):
        pivot = pair("center", center) if center else None
        return img.rotate(angle, _pillow_filter(interpolation), expand, pivot, fillcolor=_pillow_fill(img, fill))
    size = np.array([width, height])
    matrix = _affine_map(-angle, (0, 0), 1, (0, 0), center or (width / 2, height / 2))
    if expand:
        corners = (np.linalg.inv(matrix)[:2] @ [[0, 0, width, width], [0, height, 0, height], [1, 1, 1, 1]]).round(4)
        larger = (np.ceil(corners.max(1)) - np.floor(corners.min(1))).astype(int)
        matrix[:2, 2] += (larger - size) / 2
        size = larger
    return _warp(img, matrix, size.tolist(), interpolation, fill)


def perspective(
    img: Picture,
    startpoints: Sequence[Sequence[int]],
    endpoints: Sequence[Sequence[int]],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Picture:
    """Project the image so that four points (x, y) move from `startpoints` to `endpoints`."""
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise ValueError(f"perspective: expected four points (x, y) twice, found {startpoints} and {endpoints}")
    _, height, width = get_dimensions(img)
    equations = []
    for (x, y), (u, v) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    matrix = np.append(np.linalg.solve(equations, np.ravel(endpoints)), 1).reshape(3, 3)
    return _warp(img, matrix, (width, height), interpolation, fill)
