"""`sf.Source`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from etils import epath

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.steps.step import Step
from tfds_seqfeat.storage.splits import Dataset

type _Entry = Step | Callable[..., object]
type Transform = _Entry | Sequence[_Entry] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A dataset with a split and steps of its own, as a key of a mixture or by itself.

    Its own steps run before the shared ones, and the sources' fields are compared after them.

    >>> short = sf.Source(clips, split="train[:4]", transform=[sf.Clip(1)])
    >>> batches = sf.load_numpy({short: 1, sf.Source(clips, split="train[4:]"): 1}, batch_size=12)
    >>> sorted(next(iter(batches))["frames"].lengths[0].tolist())
    [0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]

    Args:
        source: A dataset's name, a builder or a prepared directory.
        split: Its split. The default is the reader's.
        data_dir: Where to look for the name. The default is the reader's.
        transform: Its own steps.
        roles: What its fields are, in addition to the reader's `roles`.
        decoders: TFDS decoders by field, or a `tfds.decode.PartialDecoding`. The default is the
            reader's, and `{}` stands for none.
    """

    source: Dataset
    _: dataclasses.KW_ONLY
    split: str | None = None
    data_dir: epath.PathLike | None = None
    transform: Transform = None
    roles: Mapping[str, object] | None = None
    decoders: Tree = None
