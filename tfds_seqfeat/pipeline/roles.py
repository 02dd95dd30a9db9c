"""Applies `roles=`, which says what a field is where its connector does not."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Collection, Mapping

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.spec import BOX_FORMATS, FieldSpec, Role, Schema

_NAMED = {role.value: role for role in (Role.IMAGE, Role.MASK, Role.DATA)}


def checked_roles(option: Tree) -> dict[str, str]:
    """Gives the option by path, with a `BBoxFormat` as its name."""
    if option is not None and not isinstance(option, Mapping):
        raise TypeError(f"roles must map field paths to roles, but is {option!r}.")
    roles: dict[str, str] = {
        path: role.value if isinstance(role, enum.Enum) else role
        for path, role in paths.by_path(option, [])
    }
    for path, role in roles.items():
        if not isinstance(role, str) or role not in (*_NAMED, *BOX_FORMATS):
            raise ValueError(f"roles: {path!r} has {role!r}. Use one of {[*_NAMED, *BOX_FORMATS]}.")
    return roles


def role_at(roles: Mapping[str, str], path: str, leaves: Collection[str]) -> str | None:
    """Gives the role of the last entry that covers a field, if any does."""
    given = [role for above, role in roles.items() if paths.covers(above, path, leaves)]
    return given[-1] if given else None


def with_roles(schema: Schema, roles: Mapping[str, str]) -> Schema:
    """A path may name a field that a later function makes, so one that is not there is skipped."""

    def marked(field: FieldSpec) -> FieldSpec:
        given = role_at(roles, field.path, schema.paths)
        if given is None:
            return field
        role = _NAMED.get(given, Role.BOX)
        return dataclasses.replace(field, role=role, box_format=given if role is Role.BOX else None)

    return schema.with_fields(map(marked, schema.fields))
