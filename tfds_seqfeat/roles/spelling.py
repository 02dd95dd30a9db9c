"""Reads roles as users write them, and writes them as `features.json` holds them."""

import dataclasses
import enum
import functools
import importlib
import pkgutil
from collections.abc import Iterator, Mapping

import numpy as np

from tfds_seqfeat import roles
from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.roles.boxes import BOX_FORMATS, FORMAT_TO_FILL_IN

# A role's name, a role such as `sf.Points`, or a member of TFDS's `BBoxFormat`.
type GivenRole = str | Role | enum.Enum
type StoredRole = str | dict[str, object]


def checked_role(option: str, given: object) -> Role:
    """Gives the role that a user means, or raises an error that starts with `option`."""
    if isinstance(given, Role):
        return given
    name = given.value if isinstance(given, enum.Enum) else given
    if isinstance(name, str) and name == FORMAT_TO_FILL_IN:
        raise ValueError(
            f"{option} still has the placeholder {name!r}. Put the format of the boxes there, one "
            f"of {list(BOX_FORMATS)}. COCO's are 'XYWH', Pascal VOC's 'XYXY' and YOLO's "
            f"'REL_CXCYWH'."
        )
    by_name = {name: kind for kind in _kinds() for name in kind.NAMES}
    if not isinstance(name, str) or name not in by_name:
        raise ValueError(f"{option} has {given!r}. Use one of {[*by_name]}, or an sf.Points(...).")
    return by_name[name].named(name)


def connector_role(
    connector: str, given: GivenRole | None, shape: Shape, dtype: np.dtype
) -> Role | None:
    """Checks the `role=` of a connector against what it holds."""
    if given is None:
        return None
    role = checked_role(f"{connector} role", given)
    if needed := role.needs(shape, dtype):
        raise ValueError(
            f"{connector} of {dtype}{list(shape)} holds no {needed}, as role={role!r} says. "
            f"Change the shape, the dtype or the role."
        )
    return role


def to_json(role: Role | None) -> dict[str, StoredRole]:
    """Gives the entry for a connector's JSON. With no role there is none."""
    if role is None:
        return {}
    if role.NAMES:
        return {"role": role.name}
    return {"role": {"kind": type(role).__name__, **dataclasses.asdict(role)}}


def from_json(content: Mapping[str, object]) -> dict[str, Role]:
    """Undoes `to_json`, given all of a connector's JSON."""
    stored = content.get("role")
    if not isinstance(stored, Mapping):
        return {} if stored is None else {"role": checked_role("features.json", stored)}
    options = dict(stored)
    name = options.pop("kind")
    for kind in _kinds():
        if kind.__name__ == name:
            return {"role": kind(**options)}
    raise ValueError(f"features.json has the unknown role {name!r}. Upgrade tfds-seqfeat.")


@functools.cache
def _kinds() -> tuple[type[Role], ...]:
    for module in pkgutil.iter_modules(roles.__path__):
        importlib.import_module(f"{roles.__name__}.{module.name}")
    return tuple(sorted(_below(Role), key=lambda kind: (not kind.is_raster, kind.__name__)))


def _below(base: type[Role]) -> Iterator[type[Role]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _below(kind)
