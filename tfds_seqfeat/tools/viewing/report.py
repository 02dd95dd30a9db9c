"""What `inspect` finds, as data and as text."""

import dataclasses
import json

import numpy as np
import tree

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.role import DATA

# Statistics with more components than this are shown as a range.
_MOST_SHOWN = 8


@dataclasses.dataclass
class Spread:
    """A running summary of some integers."""

    count: int = 0
    min: int = 0
    mean: float = 0.0
    max: int = 0
    zeros: int = 0

    def add(self, numbers: np.ndarray) -> None:
        if len(numbers):
            self.min = min(self.min, int(numbers.min())) if self.count else int(numbers.min())
            self.max = max(self.max, int(numbers.max()))
            self.mean = (self.mean * self.count + int(numbers.sum())) / (self.count + len(numbers))
            self.count += len(numbers)
            self.zeros += int((numbers == 0).sum())

    def __str__(self) -> str:
        return (
            str(self.max)
            if self.min == self.max
            else f"{self.min}-{self.max} (mean {self.mean:.1f})"
        )


@dataclasses.dataclass
class FieldReport:
    """`lengths` has an entry for each level, whose `zeros` are the empty sequences.

    `statistics` is what `sf.statistics` gives for a numeric field, in lists. `role` is written as
    in `roles=`. If the field looks as if it needed another, `doubt` says why and which.
    """

    dtype: str
    shape: tuple[int | None, ...]
    lengths: list[Spread]
    sizes: list[Spread]
    encodings: dict[str, int] = dataclasses.field(default_factory=dict)
    bytes: int = 0
    statistics: dict[str, Tree] = dataclasses.field(default_factory=dict)
    role: str = repr(DATA)
    doubt: str | None = None


@dataclasses.dataclass
class Prediction:
    """What an unshuffled pass with these arguments of `sf.load` delivers."""

    arguments: str
    batches: int
    real_share: float


@dataclasses.dataclass(repr=False)
class Report:
    """`unit` says what the predictions' real shares are of."""

    dataset: str
    split: str
    examples: int
    fields: dict[str, FieldReport]
    unit: str
    predictions: dict[str, Prediction]
    suggestion: str

    def to_json(self) -> str:
        return json.dumps(tree.map_structure(_finite, dataclasses.asdict(self)), indent=2)

    def __repr__(self) -> str:
        lines = [f"{self.dataset}, split {self.split}: {self.examples:,} examples", ""]
        for path, field in self.fields.items():
            kinds = "".join(f", {count:,} {name}" for name, count in field.encodings.items())
            name = path if path.isprintable() else ascii(path)
            lines.append(f"{name}: {field.dtype}{list(field.shape)}, {field.bytes:,} bytes{kinds}")
            if field.role != repr(DATA) or field.doubt:
                lines.append(
                    f"    role: {field.role}" + (f", but {field.doubt}" if field.doubt else "")
                )
            for level, lengths in enumerate(field.lengths, 1):
                lines.append(f"    lengths at level {level}: {lengths}, {lengths.zeros:,} empty")
            if field.sizes:
                lines.append(f"    sizes: {' x '.join(map(str, field.sizes))}")
            lines += [
                f"    {name:6}{_numbers(x)}"
                for name, x in field.statistics.items()
                if name != "count"
            ]
        lines += ["", f"Share of {self.unit} that are real, unshuffled:"]
        for name, found in self.predictions.items():
            lines.append(
                f"    {name:8}{found.real_share:7.1%} in {found.batches:6,} batches"
                f"    {found.arguments}"
            )
        return "\n".join([*lines, "", "To paste into sf.load:", f"    {self.suggestion}"])


def _numbers(components: Tree) -> str:
    flat = np.ravel(components)
    if len(flat) > _MOST_SHOWN:
        return f"{flat.min():.4g} to {flat.max():.4g} over {len(flat):,} components"
    return " ".join(f"{number:10.4g}" for number in flat)


def _finite(value: object) -> object:
    """JSON has no NaN and no infinity."""
    return None if isinstance(value, float) and not np.isfinite(value) else value
