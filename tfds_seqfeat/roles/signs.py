"""The signs that a field needs a role which nobody has given it.

They only ever lead to a refusal. Geometric steps, `convert` and the folder builder share them.
"""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import DATA, Role
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.area import Area, box_beside
from tfds_seqfeat.roles.boxes import BOX_FORMATS, FORMAT_TO_FILL_IN, Box
from tfds_seqfeat.roles.intrinsics import Intrinsics
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.roles.rasters import IMAGE, MASK, Flow

_POINTS = Points("XY")
# For each role, the words that hint at it in a field's path, also in the plural. Those of rasters
# count on images and on tensors of two axes or more, and the others on any numbers.
WORDS: Mapping[Role, str] = {
    Flow(): "flow",
    MASK: "mask segmentation segment seg segm segmap semantic panoptic annotation annot ann "
    "instance label labelmap trimap matte depth depthmap disparity disp heatmap gt groundtruth "
    "truth",
    Area(): "area",
    Intrinsics(): "intrinsic",
    Box("XYXY"): "box bbox roi",
    _POINTS: "keypoint kpt landmark polygon coord xcoord ycoord coordinate joint",
}
HAS_PHOTOS_SIZE = "has a photo's height and width"
# In a path with one of these words, a tensor is a robot's or a text's, and a weak word no sign.
_NOT_IN_AN_IMAGE = frozenset(
    ["action", "state", "attention", "pad", "padding", "pos", "qpos", "quat", "vel"]
)
_STRONG_WORDS = frozenset(["bbox", "roi", "keypoint", "kpt", "landmark", "polygon", "intrinsic"])
# A path with one of these words says what its few numbers are, so their shape is no sign.
_OTHER_MEASURES = (
    "action state attention pad padding qpos qvel quat quaternion rotation orientation angle vel "
    "velocity force torque gripper eef proprio sensor reward size shape dimension offset span time "
    "color colour rgba embedding feature logit prob probability token"
)
# Numbers whose path ends in one of these words measure nothing.
_NO_MEASURE = frozenset(["id", "index", "count", "score"])
# A mask that is stored as text has one of these words too.
_RUN_LENGTH_WORDS = frozenset(["rle", "count"])
_RELATIVE_WORDS = frozenset(["normalized", "normalised", "relative", "rel"])


class Suspect(NamedTuple):
    """A field that looks as if it needed a role.

    Attributes:
        path: Its path.
        sign: What gives it away, to follow the path in a sentence.
        role: The likeliest role that fits its shape, or `DATA` if none does. The format of a box
            means nothing here.
    """

    path: str
    sign: str
    role: Role

    @property
    def advice(self) -> Role | str:
        """What to paste for it. A wrong box format would run, so the user must fill that in."""
        return FORMAT_TO_FILL_IN if isinstance(self.role, Box) else self.role


def words(name: str) -> list[str]:
    """Cuts `gtFine_2` into `gt` and `fine`."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def hints(name: str) -> dict[str, Role]:
    """Gives the words of a path or a file's name that hint at a role, each with that role."""
    found = _singulars(name)
    return {word: role for role, known in WORDS.items() for word in known.split() if word in found}


def names_masks(name: str) -> bool:
    """Says whether a folder or file is named like labels or depths, as `trainlabels` is too."""
    # A shorter word, such as "disp", lies in too many others.
    stems = [word for word in WORDS[MASK].split() if len(word) > 4 or word in ("mask", "segm")]
    return MASK in hints(name).values() or any(x in word for word in words(name) for x in stems)


def may_be_coordinates(field: FieldSpec) -> bool:
    """Says whether a field with no role has the shape of boxes or points, and no other name."""
    is_numbers = field.dtype.kind in "iuf" and not field.opaque
    return (
        field.role == DATA
        and not field.role_is_declared
        and is_numbers
        and field.shape[-1:] in ((2,), (3,), (4,), (5,))
        and not _singulars(field.path).intersection(_OTHER_MEASURES.split())
        and not _NO_MEASURE.intersection(words(field.path)[-1:])
    )


def goes_with_one_photo(field: FieldSpec, photos: Iterable[FieldSpec]) -> bool:
    """Says whether each element of a field has one photo, and not a clip, that it could lie in."""
    own = {level.name for level in field.levels}
    return any(own.issuperset(level.name for level in photo.sequences) for photo in photos)


def suspects(fields: Sequence[FieldSpec]) -> list[Suspect]:
    """Finds the fields with no declared role that geometry would blend or leave behind."""
    undeclared = [field for field in fields if not field.role_is_declared]
    # An area needs a box beside it, which may be a suspect too.
    first = (_suspect(field, fields) for field in undeclared)
    boxes = {found.path: found.role for found in first if found and isinstance(found.role, Box)}
    with_boxes = [
        dataclasses.replace(field, role=boxes[field.path]) if field.path in boxes else field
        for field in fields
    ]
    each = (_suspect(field, with_boxes) for field in undeclared)
    return [suspect for suspect in each if suspect]


def notes_on_boxes(found: Iterable[Suspect]) -> list[str]:
    """Gives the line that explains the placeholder for a box format, if the advice has one."""
    if not any(isinstance(suspect.role, Box) for suspect in found):
        return []
    return [f"Replace {FORMAT_TO_FILL_IN} with one of {list(BOX_FORMATS)}. COCO's are 'XYWH'."]


def refuse_suspects(
    step: str,
    fields: Sequence[FieldSpec],
    named: Collection[str] = (),
    seen: Sequence[Suspect] = (),
) -> None:
    """Raises an error with a `roles=` to paste, if there is any suspect that is not `named`.

    `seen` has further suspects, which only samples gave away.
    """
    found = [suspect for suspect in (*suspects(fields), *seen) if suspect.path not in named]
    if not found:
        return
    lines = [f"{step} cannot tell what to do with these fields, which have no role:"]
    lines += [f"  {suspect.path} {suspect.sign}" for suspect in found]
    lines += [
        "Say what they are, beside any roles that you give already. These are guesses, so check "
        "each one:",
        f"  roles={ {suspect.path: suspect.advice for suspect in found} }",
        "'image' is blended, 'mask' is not, and 'data' stays as it is. Or name the fields that "
        "the step acts on with fields=.",
        *notes_on_boxes(found),
    ]
    if any(isinstance(suspect.role, Points) for suspect in found):
        lines.append(
            "For a flip, give sf.Points the pairs that swap, such as the eyes: mirror=[(1, 2)]. "
            "With mirror=(), left and right are not swapped."
        )
    if unfit := [suspect.path for suspect in found if suspect.role == DATA]:
        lines.append(
            f"No role fits {', '.join(unfit)}, so 'data' leaves that behind. To have it move, let "
            f"an earlier sf.Map join or decode it into a new field, such as [..., 2] of x and y, "
            f"and give that field a role."
        )
    raise ValueError("\n".join(lines))


def _suspect(field: FieldSpec, fields: Sequence[FieldSpec]) -> Suspect | None:
    photos = [other for other in fields if other.role == IMAGE and other.path != field.path]
    own_words, named = _singulars(field.path), hints(_telling_part(field, fields))
    if field.role == IMAGE:
        named = {word: role for word, role in named.items() if role.is_raster}
        if named and photos:
            return _by_name(field, named, fields)
        sign = _unlike_photos(field, photos)
        return Suspect(field.path, sign, MASK) if sign else None
    if field.role != DATA:
        return None
    if field.dtype.kind == "O" and not field.opaque:
        is_mask = MASK in named.values() and own_words & _RUN_LENGTH_WORDS
        return Suspect(field.path, "seems to be a mask as text", DATA) if is_mask else None
    if _NO_MEASURE.intersection(words(field.path)[-1:]):
        return None
    is_grid = MASK.needs(field.shape, field.dtype) is None
    named = {
        word: role
        for word, role in named.items()
        if (is_grid if role.is_raster else field.dtype.kind != "b")
        and (word in _STRONG_WORDS or not own_words & _NOT_IN_AN_IMAGE)
    }
    # A robot has joints too, but as one vector of angles.
    if field.shape[1:] not in ((2,), (3,)):
        named.pop("joint", None)
    if named:
        return _by_name(field, named, fields)
    if is_grid and any(photo.shape[:2] == field.shape[:2] for photo in photos):
        return Suspect(field.path, HAS_PHOTOS_SIZE, MASK)
    return _by_shape(field, photos)


def _telling_part(field: FieldSpec, fields: Sequence[FieldSpec]) -> str:
    """A group such as `boxes` says nothing of its other leaves, once one of them has a role."""
    group, _, name = field.path.rpartition("/")
    explained = any(
        other.role_is_declared and other.role != DATA and paths.is_within(other.path, group)
        for other in fields
    )
    return name if explained else field.path


def _unlike_photos(field: FieldSpec, photos: Sequence[FieldSpec]) -> str | None:
    """Labels and depths are often stored as images, with fewer channels or more bits."""
    if field.stored_in_colour or field.opaque:
        return None
    in_colour = [x for x in photos if x.stored_in_colour or x.shape[2:] in ((3,), (4,))]
    if in_colour and field.shape[2:] in ((), (1,)):
        return "has one channel, beside a colour photo"
    if field.dtype != np.uint8 and any(x.stored_in_colour or x.dtype == np.uint8 for x in photos):
        return f"is {field.dtype}, beside a photo of 8 bits"
    return None


def _by_shape(field: FieldSpec, photos: Sequence[FieldSpec]) -> Suspect | None:
    """A list that varies in length holds objects, unless it has a photo for each, as steps have."""
    # Pairs of integers are often indices, so only their values can give them away.
    widths = (2, 4) if field.dtype.kind == "f" else (4,)
    if not may_be_coordinates(field) or field.shape[-1] not in widths:
        return None
    lists = {level.name for level in field.sequences if level.length is None}
    lists -= {level.name for photo in photos for level in photo.sequences}
    if not (goes_with_one_photo(field, photos) and (lists or None in field.shape)):
        return None
    role = Box("XYXY") if field.dims[-1] == 4 else _points_of(field)
    return Suspect(field.path, f"is a list of {field.dims[-1]} numbers each, beside a photo", role)


def _points_of(field: FieldSpec) -> Points:
    return Points("REL_XY") if _singulars(field.path) & _RELATIVE_WORDS else _POINTS


def _by_name(field: FieldSpec, named: Mapping[str, Role], fields: Sequence[FieldSpec]) -> Suspect:
    def fits(role: Role) -> bool:
        if isinstance(role, Area) and box_beside(field, fields) is None:
            return False
        # A third number may be a depth as well as a visibility.
        if isinstance(role, Points) and field.shape[-1:] == (3,):
            has_visibility = bool(named.keys() & {"keypoint", "kpt", "joint"})
            return has_visibility and "3d" not in field.path.casefold()
        return not field.opaque and role.needs(field.shape, field.dtype) is None

    # What is shaped like points or boxes is seldom a mask, whatever else its path says.
    fitting = sorted(filter(fits, named.values()), key=lambda role: role.is_raster)
    role = fitting[0] if fitting else DATA
    if role == _POINTS:
        role = _points_of(field)
    sign = f"has {' and '.join(map(repr, named))} in its path"
    if role == DATA and Area() in named.values():
        sign += ", but no box beside it, which the role 'area' needs under a crop"
    return Suspect(field.path, sign, role)


def _singulars(name: str) -> set[str]:
    """Gives the words of a name, each also without the ending of a plural."""
    return {
        form
        for word in words(name)
        for form in (
            word,
            word.removesuffix("s"),
            word.removesuffix("es"),
            word.replace("ies", "y"),
        )
    }
