"""Refuses a `resize=` after which a mask or an annotation would no longer fit its photo."""

from collections.abc import Collection

from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE
from tfds_seqfeat.roles.signs import refuse_suspects
from tfds_seqfeat.steps.sample_checks import suspects_in_samples
from tfds_seqfeat.steps.step import Context


def refuse_what_stays_behind(context: Context, resized: Collection[str]) -> None:
    """`resize=` moves no annotation. That is an error if it leaves no photo for one to lie in."""
    schema = context.schema
    rasters = [field for field in schema.fields if field.role.is_raster]
    photos = [field for field in rasters if field.role == IMAGE] or rasters
    outermost = min((len(photo.levels) for photo in photos), default=0)
    if not photos or any(len(x.levels) == outermost and x.path not in resized for x in photos):
        return
    refuse_suspects("resize=", schema.fields, resized, suspects_in_samples(context))
    for field in schema.fields:
        if isinstance(field.role, Annotation) and field.role.in_pixels:
            kind = "boxes" if isinstance(field.role, Box) else "numbers"
            problem = f"the {kind} of {field.path} are in pixels, and would no longer fit their"
        elif field.role.is_raster and field.role != IMAGE and field.path not in resized:
            problem = f"{field.path} would keep its size, and no longer fit its"
        else:
            continue
        raise ValueError(
            f"resize: {problem} image. Give transform=[sf.Resize(...)] instead, which moves all "
            f"that has a role. To leave this field as it is, give roles={{{field.path!r}: 'data'}}."
        )
