"""Draws batches: a row for each example, padding hatched, nesting framed and masks in colour."""

from __future__ import annotations

import base64
import colorsys
import io
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import tree

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree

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


class _Style(NamedTuple):
    labels: bool
    large: bool


def draw(
    fields: Mapping[str, Tree],
    masks: Collection[str] = (),
    captions: Sequence[str] = (),
    large: Collection[str] = (),
) -> Picture:
    """Draws a batch.

    Args:
        fields: Batched `Padded` by name.
        masks: The names of those whose values are labels.
        captions: A line of text for each row.
        large: The names of those to draw large.
    """
    fields = {
        name: _with_all_lengths(tree.map_structure(frameworks.to_numpy, padded))
        for name, padded in fields.items()
    }
    count = len(next(iter(fields.values())).values)
    blocks = [
        _text(
            "   ".join(
                f"{name}: {frameworks.describe(p.values)}"
                for name, p in list(fields.items())[i : i + 3]
            )
        )
        for i in range(0, len(fields), 3)
    ]
    for row in range(min(count, _MOST_ROWS)):
        strips = [
            _line(
                [_text(name), _node(padded, (row,), _Style(name in masks, name in large))],
                down=True,
            )
            for name, padded in fields.items()
        ]
        caption = f"example {row}" + (f":  {captions[row]}" if captions and captions[row] else "")
        blocks.append(
            _framed(_line([_text(caption), _wrapped(strips)], down=True), (200, 200, 200))
        )
    if count > _MOST_ROWS:
        blocks.append(_text(f"and {count - _MOST_ROWS} more examples"))
    return _framed(_line(blocks, down=True), _PAPER)


def _with_all_lengths(padded: Tree) -> Tree:
    """An axis without lengths, such as a window's, is drawn as a sequence that is always full."""
    shape, given = padded.sizes.shape[:-1], {level.ndim: level for level in padded.lengths}
    lengths = (given.get(n, np.full(shape[:n], shape[n])) for n in range(1, len(shape)))
    return padded._replace(lengths=tuple(lengths))


def notebook_png(padded: Tree) -> bytes | None:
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
        data = base64.b64encode(_png(_scaled(array, scale, labels))).decode()
        return f'<img src="data:image/png;base64,{data}" alt="Img" style="margin:1px" />'
    count = len(images)
    shown = [thumbnails_html(images[i], labels) for i in range(min(count, _MOST_THUMBNAILS))]
    more = f" and {count - len(shown)} more" if count > len(shown) else ""
    return f'<div style="border:1px solid #ccc;margin:1px">{"".join(shown) or "empty"}{more}</div>'


def _node(padded: Tree, index: tuple[int, ...], style: _Style, real: bool = True) -> Picture:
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


def _element(padded: Tree, index: tuple[int, ...], style: _Style, real: bool) -> Picture:
    value, size = padded.values[index], padded.sizes[index]
    if len(size) < 2 or np.ndim(value) > 3 or value.dtype.kind == "O":
        if not real:
            return _hatched(64, 18)
        cell = PIL.Image.new("RGB", (64, 18), (235, 240, 250))
        cell.paste(_text(short(value[tuple(map(slice, size))] if len(size) else value, 9)), (2, 1))
        return cell
    sides = _LARGE_SIDES if style.large else _SIDES
    side = sides[min(len(padded.lengths), len(sides) - 1)]
    scale = side / max(*value.shape[:2], 1)
    tile = _hatched(*(max(round(dim * scale), 1) for dim in value.shape[1::-1]))
    if real and size[:2].all():
        tile.paste(_scaled(np.atleast_3d(value[: size[0], : size[1]]), scale, style.labels))
    return tile


def short(value: Tree, width: int) -> str:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 2] + ".."


def label_colours(labels: np.ndarray) -> np.ndarray:
    ids = labels.astype(np.int64)
    return _PALETTE[np.where(ids == 0, 0, (ids - 1) % 255 + 1)]


def as_rgb(array: np.ndarray) -> np.ndarray:
    """Gives three channels of uint8. Other dtypes are stretched to that range."""
    rgb = array[..., :3] if array.shape[2] > 2 else array[..., [0, 0, 0]]
    if rgb.dtype == np.uint8:
        return rgb
    finite = rgb[np.isfinite(rgb)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return np.nan_to_num((rgb - low) / (high - low or 1) * 255).clip(0, 255).astype(np.uint8)


def _scaled(array: np.ndarray, scale: float, labels: bool) -> Picture:
    rgb = label_colours(array[..., 0]) if labels and array.dtype.kind != "f" else as_rgb(array)
    size = [max(round(dim * scale), 1) for dim in array.shape[1::-1]]
    method = PIL.Image.Resampling.NEAREST if scale >= 1 else PIL.Image.Resampling.BOX
    return PIL.Image.fromarray(np.ascontiguousarray(rgb)).resize(size, method)


def _hatched(width: int, height: int) -> Picture:
    stripes = np.add.outer(np.arange(height), np.arange(width)) % 7 == 0
    return PIL.Image.fromarray(np.where(stripes, 170, 238).astype(np.uint8)).convert("RGB")


def _text(text: str) -> Picture:
    font = PIL.ImageFont.load_default(12)
    picture = PIL.Image.new("RGB", (int(font.getlength(text)) + 2, 16), _PAPER)
    PIL.ImageDraw.Draw(picture).text((0, 0), text, _INK, font)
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
