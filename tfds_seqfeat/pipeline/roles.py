"""Applies `roles=`, which says what a field is where its connector does not."""

import dataclasses
from collections.abc import Collection, Mapping

from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.spelling import checked_role


def checked_roles(option: object) -> dict[str, Role]:
    """Gives the option by path."""
    if option is not None and not isinstance(option, Mapping):
        raise TypeError(f"roles must map field paths to roles, but is {option!r}.")
    return {
        path: checked_role(f"roles: {path!r}", role) for path, role in paths.by_path(option, [])
    }


def role_at(roles: Mapping[str, Role], path: str, leaves: Collection[str]) -> Role | None:
    """Gives the role of the last entry that covers a field, if any does."""
    given = [role for above, role in roles.items() if paths.covers(above, path, leaves)]
    return given[-1] if given else None


def with_roles(schema: Schema, roles: Mapping[str, Role], before: Schema | None = None) -> Schema:
    """A path may name a field that a later function makes, so one that is not there is skipped.

    `before` is the schema that a step was given. A field that has kept its kind of role from there
    is left as it is, since a step may have changed its format.
    """
    settled = {(field.path, type(field.role)) for field in before.fields} if before else set()
    # The role of "image" must not fall on "image/id" once a function has dropped the image.
    uncovered = {x.path for x in before.fields if not x.role_is_declared} if before else set()

    def marked(field: FieldSpec) -> FieldSpec:
        given = None if field.path in uncovered else role_at(roles, field.path, schema.paths)
        if given is None or (field.role_is_declared and (field.path, type(field.role)) in settled):
            return field
        return dataclasses.replace(field, role=given, role_is_declared=True)

    return schema.with_fields(map(marked, schema.fields))
