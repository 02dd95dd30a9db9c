"""Finds the fields with no role that resizing or JPEG could harm, by the table of signs."""

import shlex
from collections.abc import Callable, Sequence

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.rasters import IMAGE, MASK
from tfds_seqfeat.roles.signs import Suspect, notes_on_boxes, suspects

type Remedy = Callable[[Sequence[Suspect]], list[str]]


def refuse_doubts(
    fields: Sequence[FieldSpec], storing: Storing, remedy: Remedy, seen: Sequence[Suspect] = ()
) -> None:
    """`seen` has further suspects, which only samples gave away."""
    images = [field for field in fields if field.role == IMAGE]
    found = {suspect.path: suspect for suspect in (*suspects(fields), *seen)}
    # A step's mistake is mended by running it again. This one is stored, so it takes less to ask.
    for field in images:
        if len(images) > 1 and field.shape[2:] == (1,) and not field.role_is_declared:
            found.setdefault(field.path, Suspect(field.path, "has one channel", MASK))
    refuse(list(found.values()), fields, storing, remedy)


def refuse(
    found: Sequence[Suspect], fields: Sequence[FieldSpec], storing: Storing, remedy: Remedy
) -> None:
    """Resizing would blend such a field or leave it behind, and JPEG would blend an image."""
    images = [field.path for field in fields if field.role == IMAGE]
    blended = images if storing.encoding_format == "jpeg" else []
    doubts = [doubt for doubt in found if storing.scaling or doubt.path in blended]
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


def _flag_value(doubt: Suspect) -> str:
    return doubt.advice if isinstance(doubt.advice, str) else doubt.advice.name
