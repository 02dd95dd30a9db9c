"""Finds the fields with no role that resizing or JPEG could harm, by the table of signs."""

import dataclasses
import shlex
from collections.abc import Callable, Sequence

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.rasters import IMAGE, MASK
from tfds_seqfeat.roles.signs import Suspect, notes_on_boxes, suspects


def refuse_doubts(
    fields: Sequence[FieldSpec], storing: Storing, remedy: Callable[[Sequence[Suspect]], list[str]]
) -> None:
    """Resizing would blend such a field or leave it behind, and JPEG would blend an image."""
    if not storing.scaling and storing.encoding_format != "jpeg":
        return
    images = [field.path for field in fields if field.role == IMAGE]
    found = {suspect.path: suspect for suspect in suspects(fields)}
    # A step's mistake is mended by running it again. This one is stored, so it takes less to ask.
    for field in fields:
        is_grey = field.is_stock_image and field.shape[2:] == (1,) and not field.role_is_declared
        if is_grey and len(images) > 1:
            found.setdefault(field.path, Suspect(field.path, "has one channel", MASK))
    doubts = [doubt for path, doubt in found.items() if storing.scaling or path in images]
    if not doubts:
        return
    lines = [
        f"{'Resizing' if storing.scaling else 'JPEG'} could harm these fields, which have no role:",
        *(f"  {doubt.path} {doubt.sign}" for doubt in doubts),
        *remedy(doubts),
        "'image' is blended, 'mask' is not, and 'data' stays as it is.",
        *notes_on_boxes(doubts),
    ]
    raise ValueError("\n".join(lines))


def give_roles(doubts: Sequence[Suspect]) -> list[str]:
    """The remedy where a dataset is converted."""
    flags = [word for x in doubts for word in ("--role", f"{x.path}={_flag_value(x)}")]
    return [
        "Say what they are, on the command line or in Python. These are guesses, so check each:",
        f"  {shlex.join(flags)}",
        f"  roles={ {doubt.path: doubt.advice for doubt in doubts} }",
    ]


def declare_roles(doubts: Sequence[Suspect]) -> list[str]:
    """The remedy where the user has written the features."""
    return [
        "Declare each as sf.Image or sf.Tensor with a role. These are guesses, so check each:",
        *(f"  {doubt.path}: role={doubt.advice!r}" for doubt in doubts),
    ]


def told_by_stock_connector(fields: Sequence[FieldSpec]) -> set[str]:
    """Gives the paths of the images that would pass for photos under our connector."""
    ours = [dataclasses.replace(field, is_stock_image=False) for field in fields]
    return {x.path for x in suspects(fields)} - {x.path for x in suspects(ours)}


def _flag_value(doubt: Suspect) -> str:
    return doubt.advice if isinstance(doubt.advice, str) else doubt.advice.name
