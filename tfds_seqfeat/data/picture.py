"""Draws batches: a row for each example, padding hatched, nesting framed and masks in colour."""

from __future__ import annotations

import base64
import colorsys
import functools
import io
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import tree

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree

if TYPE_CHECKING:
    from tfds_seqfeat.data.padded import Padded

Picture = PIL.Image.Image

_PAPER, _INK = (255, 255, 255), (30, 30, 30)
_FRAMES = [(40, 110, 200), (220, 120, 20), (40, 150, 80)]
_GAP = 3
_MOST_ROWS = 16
# The slots shown of the innermost sequence and of those around it. The last is always among them.
_MOST_SLOTS = (12, 5, 3, 2)
# The side of an image, by the number of sequences around it.
_SIDES, _LARGE_SIDES = (96, 96, 56), (360, 120, 56)
_THUMBNAIL, _MOST_THUMBNAILS = 128, 12
_PALETTE = np.array(
    [(20, 20, 20)]
    + [[255 * v for v in colorsys.hsv_to_rgb(i * 0.618 % 1, 0.75, 1)] for i in range(255)],
    np.uint8,
)


class DisplayRange(NamedTuple):
    """The values that are drawn as black and as white."""

    black: float
    white: float

    @classmethod
    def of(cls, pixels: np.ndarray, is_colour: bool) -> DisplayRange:
        """Photos keep their brightness if they seem to run from 0 to 1, or to 255.

        Anything else, such as depths or normalised photos, is stretched over the values it has.
        """
        if pixels.dtype == np.uint8:
            return cls(0, 255)
        finite = pixels[np.isfinite(pixels)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
        # Noise or a brightening may take a photo somewhat out of its range.
        if pixels.dtype.kind not in "iu" and low >= -high / 4 and high <= 1.5:
            return cls(0, 1)
        if is_colour and low >= -high / 4 and high <= 1.5 * 255:
            return cls(0, 255)
        return cls(low, high)

    @classmethod
    def of_batch(cls, images: Padded) -> DisplayRange:
        """All images of a field get the same display_range, so that they can be compared."""
        pixels = images.values[images.pixel_mask()]
        return cls.of(pixels, is_colour=pixels.ndim > 1 and pixels.shape[-1] > 2)

    def rgb(self, image: np.ndarray) -> np.ndarray:
        """Gives three channels of uint8."""
        rgb = image[..., :3] if image.shape[2] > 2 else image[..., [0, 0, 0]]
        levels = (rgb.astype(np.float64) - self.black) * (255 / (self.white - self.black or 1))
        return np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8)


class _Style(NamedTuple):
    """`display_range` is None for labels, which each get a colour."""

    display_range: DisplayRange | None
    large: bool


def draw(
    fields: Mapping[str, Padded],
    masks: Collection[str] = (),
    captions: Sequence[str] = (),
    large: Collection[str] = (),
) -> Picture:
    """Draws a batch.

    Args:
        fields: Batched `Padded` by name.
        masks: The names of those whose values are labels.
        captions: A line of text for each row.
        large: The names of those to draw large, which are pictures of others and no fields.
    """
    fields = {
        name: _with_all_lengths(tree.map_structure(frameworks.to_numpy, padded))
        for name, padded in fields.items()
    }
    count = len(next(iter(fields.values())).values)
    shapes = [
        f"{name}: {frameworks.describe(p.values)}"
        for name, p in fields.items()
        if name not in large
    ]
    blocks = [_text("   ".join(shapes[i : i + 3])) for i in range(0, len(shapes), 3)]
    titles, styles = {name: name for name in fields}, {}
    for name, padded in fields.items():
        shows_values = _is_pictures(padded) and (
            name not in masks or padded.values.dtype.kind == "f"
        )
        display_range = DisplayRange.of_batch(padded) if shows_values else None
        styles[name] = _Style(display_range, name in large)
        if display_range and padded.values.dtype != np.uint8:
            titles[name] += (
                f" (black is {display_range.black:.3g}, white {display_range.white:.3g})"
            )
    for row in range(min(count, _MOST_ROWS)):
        strips = [
            _line([_text(titles[name]), _node(padded, (row,), styles[name])], down=True)
            for name, padded in fields.items()
        ]
        caption = f"example {row}" + (f":  {captions[row]}" if captions and captions[row] else "")
        blocks.append(
            _framed(_line([_text(caption), _wrapped(strips)], down=True), (200, 200, 200))
        )
    if count > _MOST_ROWS:
        blocks.append(_text(f"and {count - _MOST_ROWS} more examples"))
    return _framed(_line(blocks, down=True), _PAPER)


def _is_pictures(padded: Padded) -> bool:
    rank = padded.values.ndim - padded.sizes.ndim + 1
    return padded.sizes.shape[-1] >= 2 and rank <= 3 and padded.values.dtype.kind != "O"


def _with_all_lengths(padded: Padded) -> Padded:
    """An axis without lengths, such as a window's, is drawn as a sequence that is always full."""
    shape, given = padded.sizes.shape[:-1], {level.ndim: level for level in padded.lengths}
    lengths = (given.get(n, np.full(shape[:n], shape[n])) for n in range(1, len(shape)))
    return padded._replace(lengths=tuple(lengths))


def notebook_png(padded: Padded) -> bytes | None:
    """None for what has no values to draw, such as a spec."""
    if not hasattr(padded.values, "__array__") or not hasattr(padded.sizes, "__array__"):
        return None
    padded = tree.map_structure(frameworks.to_numpy, padded)
    if padded.sizes.ndim == len(padded.lengths) + 1:
        padded = tree.map_structure(lambda array: array[None], padded)
    values = padded.values
    is_mask = values.shape[-1] == 1 and values.dtype.kind in "iub" and values.max(initial=0) < 128
    return _png(draw({"values": padded}, ["values"] if is_mask else []))


def thumbnails_html(images: Tree, labels: bool) -> str:
    """One image, or nested lists, arrays or ragged tensors of them."""
    if hasattr(images, "nested_row_splits"):
        ragged, images = images, np.asarray(images.flat_values)
        for splits in reversed(ragged.nested_row_splits):
            images = [images[start:stop] for start, stop in itertools.pairwise(np.asarray(splits))]
    if len(getattr(images, "shape", ())) == 3:
        array = np.asarray(images)
        if not array.size:
            return f"[{array.shape[0]}x{array.shape[1]}]"
        scale = min(_THUMBNAIL / max(array.shape[:2]), 1)
        has_labels = labels and array.dtype.kind != "f"
        display_range = None if has_labels else DisplayRange.of(array, is_colour=array.shape[2] > 2)
        data = base64.b64encode(_png(_tile(array, scale, display_range))).decode()
        return f'<img src="data:image/png;base64,{data}" alt="Img" style="margin:1px" />'
    count = len(images)
    shown = [thumbnails_html(images[i], labels) for i in range(min(count, _MOST_THUMBNAILS))]
    more = f" and {count - len(shown)} more" if count > len(shown) else ""
    return f'<div style="border:1px solid #ccc;margin:1px">{"".join(shown) or "empty"}{more}</div>'


def _node(padded: Padded, index: tuple[int, ...], style: _Style, real: bool = True) -> Picture:
    depth, level = len(padded.lengths), len(index) - 1
    if level == depth:
        return _element(padded, index, style, real)
    length, slots = int(padded.lengths[level][index]), padded.values.shape[level + 1]
    inward = depth - level - 1
    most = _MOST_SLOTS[min(inward, len(_MOST_SLOTS) - 1)]
    shown = list(range(slots)) if slots <= most else [*range(most - 1), slots - 1]
    children = [_node(padded, (*index, i), style, i < length) for i in shown]
    if slots > most:
        children.insert(-1, _text("..."))
    label = _text((f"{length} of {slots}" if length else "empty") if real else "padding")
    label = _line([label, PIL.Image.new("RGB", (56, 0))], down=True)
    body = _line([label, _line(children, down=inward % 2 == 1)], down=False)
    return _framed(body, _FRAMES[level % len(_FRAMES)] if real else (200, 200, 200))


def _element(padded: Padded, index: tuple[int, ...], style: _Style, real: bool) -> Picture:
    value, size = padded.values[index], padded.sizes[index]
    if not _is_pictures(padded):
        if not real:
            return _hatched(64, 18)
        cell = PIL.Image.new("RGB", (64, 18), (235, 240, 250))
        cell.paste(_text(short(value[tuple(map(slice, size))] if len(size) else value, 9)), (2, 1))
        return cell
    scale = side_of(len(padded.lengths), style.large) / max(*value.shape[:2], 1)
    tile = _hatched(*scaled_size(value.shape[:2], scale)[::-1])
    if real and size[:2].all():
        tile.paste(_tile(np.atleast_3d(value[: size[0], : size[1]]), scale, style.display_range))
    return tile


def side_of(depth: int, large: bool) -> int:
    """Gives the side of the space for an image that lies in this many sequences."""
    sides = _LARGE_SIDES if large else _SIDES
    return sides[min(depth, len(sides) - 1)]


def scaled_size(size: Sequence[int], scale: float) -> list[int]:
    return [max(round(dim * scale), 1) for dim in size]


def scaled(rgb: np.ndarray, scale: float) -> Picture:
    method = PIL.Image.Resampling.NEAREST if scale >= 1 else PIL.Image.Resampling.BOX
    size = scaled_size(rgb.shape[1::-1], scale)
    return PIL.Image.fromarray(np.ascontiguousarray(rgb)).resize(size, method)


@functools.cache
def font() -> PIL.ImageFont.FreeTypeFont | PIL.ImageFont.ImageFont:
    return PIL.ImageFont.load_default(12)


def short(value: object, width: int) -> str:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 2] + ".."


def mask_colours(mask: np.ndarray) -> np.ndarray:
    """Gives each label of `[height, width, channels]` a colour. Its channels make one label."""
    labels = mask.astype(np.int64)
    mixed = labels @ (np.arange(mask.shape[2]) * 46 + 1)
    return label_colours(np.where(labels.any(-1), (mixed - 1) % 255 + 1, 0))


def label_colours(labels: np.ndarray) -> np.ndarray:
    ids = labels.astype(np.int64)
    return _PALETTE[np.where(ids == 0, 0, (ids - 1) % 255 + 1)]


def _tile(array: np.ndarray, scale: float, display_range: DisplayRange | None) -> Picture:
    return scaled(display_range.rgb(array) if display_range else mask_colours(array), scale)


def _hatched(width: int, height: int) -> Picture:
    stripes = np.add.outer(np.arange(height), np.arange(width)) % 7 == 0
    return PIL.Image.fromarray(np.where(stripes, 170, 238).astype(np.uint8)).convert("RGB")


def _text(text: str) -> Picture:
    picture = PIL.Image.new("RGB", (int(font().getlength(text)) + 2, 16), _PAPER)
    PIL.ImageDraw.Draw(picture).text((0, 0), text, _INK, font())
    return picture


def _line(parts: Sequence[Picture], down: bool) -> Picture:
    along = sum(part.size[down] + _GAP for part in parts)
    across = max((part.size[not down] for part in parts), default=0)
    picture, at = PIL.Image.new("RGB", (across, along) if down else (along, across), _PAPER), 0
    for part in parts:
        picture.paste(part, (0, at) if down else (at, 0))
        at += part.size[down] + _GAP
    return picture


def _wrapped(parts: Sequence[Picture], width: int = 1500) -> Picture:
    lines: list[list[Picture]] = [[]]
    for part in parts:
        if lines[-1] and sum(other.width for other in lines[-1]) + part.width > width:
            lines.append([])
        lines[-1].append(part)
    return _line([_line(line, down=False) for line in lines], down=True)


def _framed(inside: Picture, colour: tuple[int, int, int]) -> Picture:
    picture = PIL.Image.new("RGB", (inside.width + 8, inside.height + 8), _PAPER)
    picture.paste(inside, (4, 4))
    PIL.ImageDraw.Draw(picture).rectangle(
        (0, 0, picture.width - 1, picture.height - 1), outline=colour
    )
    return picture


def _png(picture: Picture) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, "PNG")
    return stream.getvalue()
