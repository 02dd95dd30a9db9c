"""`clip=` and `resize=` are shorthand for steps at the start of `transform=`."""

import dataclasses
from collections.abc import Mapping

from tfds_seqfeat.data import paths
from tfds_seqfeat.data.spec import Schema, sequence_at
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.resize_guard import refuse_what_stays_behind
from tfds_seqfeat.pipeline.step_list import Placed, transform_steps
from tfds_seqfeat.steps.clip import Clip
from tfds_seqfeat.steps.resize import Resize
from tfds_seqfeat.steps.step import Context, Step


def shared_steps(options: Options, context: Context) -> list[Placed]:
    """Gives all the reader's steps. Those of one shorthand have one place, so they share draws."""
    schema = context.schema
    clips = _clips(_by_path(options.clip, "clip", Clip, schema), schema)
    resizes = _resizes(dict(_by_path(options.resize, "resize", Resize, schema)), context)
    given = [steps for steps in (clips, resizes) if steps]
    placed = [Placed(step, f"transform {n}") for n, steps in enumerate(given) for step in steps]
    return [*placed, *transform_steps(options.transform, "transform", first=len(given))]


def _by_path[Kind: (Clip, Resize)](
    option: Mapping[str, Kind] | None, name: str, kind: type[Kind], schema: Schema
) -> list[tuple[str, Kind]]:
    steps = list(paths.by_path(option, schema.paths))
    if not all(path and isinstance(step, kind) and not step.fields for path, step in steps):
        raise TypeError(
            f"{name} must map field paths to sf.{kind.__name__}, without fields=, but is "
            f"{option!r}. A step that names its own fields belongs in transform."
        )
    return steps


def _clips(clips: list[tuple[str, Clip]], schema: Schema) -> list[Step]:
    """Two paths may lie in one sequence, which is then cut once."""
    chosen: dict[tuple[str, int], tuple[str, Clip]] = {}
    for path, clip in clips:
        level = sequence_at(schema.fields, path, "clip")
        _, first = chosen.setdefault(level.name, (path, clip))
        if first != clip:
            raise ValueError(
                f"clip: {first} and {clip} both cut the sequence {level.path!r}, all of whose "
                f"leaves are cut alike. Give one."
            )
    return [dataclasses.replace(clip, fields=path) for path, clip in chosen.values()]


def _resizes(resizes: Mapping[str, Resize], context: Context) -> list[Step]:
    """Where paths overlap, an image follows the innermost one, which comes last."""
    schema = context.schema
    named = {path: paths.select(schema.paths, path, "resize") for path in resizes}
    owners = {schema.paths[i]: path for path in resizes for i in named[path]}
    refuse_what_stays_behind(context, owners)
    steps: list[Step] = []
    for path, resize in resizes.items():
        images = [schema.paths[i] for i in named[path] if schema.fields[i].role.is_raster]
        own = [image for image in images if owners[image] == path]
        if own or not images:  # With no image, the step itself says what is wrong.
            steps.append(dataclasses.replace(resize, fields=own or path))
    return steps
