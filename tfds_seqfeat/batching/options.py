"""The public batching options."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.checks import checked_fields, whole_number


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batching:
    """How examples are grouped and padded. Nothing is dropped or cut unless an option says so.

    Where options can add filler rows, a batch has a bool `"example_mask"`, False on filler.

    >>> batching = sf.Batching(max_pixels=20_000, buckets=4)
    >>> batches = sf.load(clips, split="train", batching=batching)
    >>> all(np.prod(batch["frames"].values.shape[:4]) <= 20_000 for batch in batches)
    True

    Attributes:
        max_pixels: A budget for rows x padded lengths x height x width, summed over image fields.
        max_tokens: A budget for rows x the padded length of the longest outer sequence.
        buckets: How many shape buckets to choose from the data, over length, height and width
            together. Under a budget the default is 32, or fewer on data that fills few batches.
        bucket_width: Takes the place of `buckets`: length L goes to bucket
            `max(ceil(L / width) - 1, 0)`.
        batch_size_multiple: The rows of a batch are a multiple of this.
        batch_count_multiple: The batches of a pass are a multiple of this. If it is set, even to
            1, all shards get the same number of batches.
        pad_to_multiple: One number for every unknown axis. By field path, it may also be one
            number for each axis.
        padded_shapes: One example's shape, with None for "as needed", or those by field path. For
            a group of fields it gives the first axes. A shape that is too small is an error. A
            field that is named by itself may also be padded on an axis of a fixed size.
        padding_values: One value, or those by field path. The default is 0 or `b""`.
        static_shapes: Gives each batch its bucket's shape, rows included, so that XLA compiles at
            most `buckets` times.
        max_length: Drops the examples that have a longer outer sequence after all steps. It may
            also be limits by field path.
        remainder: Whether to `"keep"`, `"drop"` or `"pad"` each bucket's last batch of a pass.
        ragged: One path or several. The outermost sequence of those fields is not padded, and each
            comes as an `sf.Ragged`. Budgets still count it as if it were.
    """

    max_pixels: int | None = None
    max_tokens: int | None = None
    buckets: int | None = None
    bucket_width: int | None = None
    batch_size_multiple: int | None = None
    batch_count_multiple: int | None = None
    pad_to_multiple: Tree = None
    padded_shapes: Tree = None
    padding_values: Tree = None
    static_shapes: bool = False
    max_length: int | Mapping[str, int] | None = None
    remainder: Literal["keep", "drop", "pad"] = "keep"
    ragged: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for option in dataclasses.fields(self)[:6]:
            if (value := getattr(self, option.name)) is not None:
                object.__setattr__(self, option.name, whole_number(option.name, value))
        if self.buckets and self.bucket_width:
            raise ValueError(
                f"buckets={self.buckets} and bucket_width={self.bucket_width} are two ways to "
                f"bucket. Give one."
            )
        if self.ragged is not None:
            object.__setattr__(self, "ragged", checked_fields("ragged", self.ragged))
        if self.ragged and self.static_shapes:
            raise ValueError(
                "ragged leaves an axis as long as each batch needs, so it cannot go with "
                "static_shapes. Give one of them."
            )
        if self.remainder not in ("keep", "drop", "pad"):
            raise ValueError(f"remainder must be 'keep', 'drop' or 'pad', not {self.remainder!r}.")
        for name, least in (("max_length", 0), ("pad_to_multiple", 1)):
            for number in _numbers(getattr(self, name)):
                whole_number(name, number, least)

    @property
    def has_budget(self) -> bool:
        return bool(self.max_pixels or self.max_tokens)

    def __repr__(self) -> str:
        texts = {
            f.name: (repr(getattr(self, f.name)), repr(f.default)) for f in dataclasses.fields(self)
        }
        given = [f"{name}={text}" for name, (text, default) in texts.items() if text != default]
        return f"Batching({', '.join(given)})"


@dataclasses.dataclass(frozen=True)
class Packing:
    """Cuts one field's images into square patches, and packs whole examples into rows.

    `batch_size` counts rows. The field becomes `sf.Patches`, and every other field `sf.Padded`
    with one more level: the row's examples.

    >>> packing = sf.Packing("frames", patch_size=4, tokens=256)
    >>> batches = sf.load(clips, split="train", batch_size=2, batching=packing)
    >>> batches.element_spec["frames"].values.shape
    TensorShape([None, 256, 4, 4, 3])

    Attributes:
        field: The path of an image field, in sequences or not.
        patch_size: A patch's side, in pixels.
        tokens: Patches in a row. An example that needs more is an error.
    """

    field: str
    _: dataclasses.KW_ONLY
    patch_size: int
    tokens: int

    def __post_init__(self) -> None:
        if not isinstance(self.field, str):
            raise ValueError(f"Packing field must be a path such as 'a/b', not {self.field!r}.")
        object.__setattr__(self, "patch_size", whole_number("patch_size", self.patch_size))
        object.__setattr__(self, "tokens", whole_number("tokens", self.tokens))


def _numbers(option: object) -> list[object]:
    if isinstance(option, Mapping | tuple | list):
        children = option.values() if isinstance(option, Mapping) else option
        return [number for child in children for number in _numbers(child)]
    return [] if option is None else [option]


def checked_batching(
    batch_size: int | None, batching: Batching | Packing | None
) -> tuple[int | None, Batching | Packing | None]:
    """Checks the two arguments together. A `batch_size` alone implies the default `Batching`."""
    if not isinstance(batching, Batching | Packing | None):
        raise TypeError(f"batching must be sf.Batching(...) or sf.Packing(...), not {batching!r}.")
    if batch_size is not None:
        return whole_number("batch_size", batch_size), batching or Batching()
    if isinstance(batching, Packing):
        raise ValueError(f"{batching} needs batch_size, the number of rows in a batch.")
    return None, batching
