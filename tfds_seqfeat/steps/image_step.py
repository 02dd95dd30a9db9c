"""The base of the steps that stay pending on images: geometry, colour, `Pixels` and choices."""

import dataclasses
from collections.abc import Sequence

from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.steps.step import Fields, Step, set_options


@dataclasses.dataclass(frozen=True)
class ImageStep(Step):
    """A step that keeps every sample and element, so that a choice can hold it."""

    fields: Fields = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        set_options(self, fields=checked_fields(f"{type(self).__name__} fields", self.fields))

    @classmethod
    def _why_not(cls, option: str, known: Sequence[str]) -> str:
        by_chance = f" To take it by chance, give sf.RandomApply([{cls.__name__}(...)], p=...)."
        return super()._why_not(option, known) + by_chance * (option == "p")

    @property
    def keeps_size(self) -> bool:
        """Whether every image is certain to stay as large as it is."""
        return True

    def identity(self) -> str:
        """Lists the step's own options first, as its signature does."""
        names = sorted(
            (option.name for option in dataclasses.fields(self)), key=lambda name: name == "fields"
        )
        options = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({options})"
