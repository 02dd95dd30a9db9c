"""The names that a dataset gives to the numbers of its classes."""

from collections.abc import Mapping, Sequence

import tensorflow_datasets as tfds

from tfds_seqfeat.pipeline.planned_source import PlannedSource

# By the path of a label, the name of each class.
ClassNames = Mapping[str, Sequence[str]]


def class_names(inputs: Sequence[PlannedSource]) -> ClassNames:
    """Gives the names that all sources agree on.

    A function or a decoder may have numbered the classes anew, so after one there are none.
    """
    first, *others = map(_of_source, inputs)
    return {
        path: names if all(other.get(path) == names for other in others) else ()
        for path, names in first.items()
    }


def name_of(label: int, names: Sequence[str]) -> str:
    return names[label] if 0 <= label < len(names) else str(label)


def _of_source(source: PlannedSource) -> dict[str, Sequence[str]]:
    maps = any(stage.calls_function and not stage.keeps_values for stage in source.all_stages)
    return {
        leaf.path: ()
        if maps or leaf.decoder or not leaf.feature.num_classes
        else leaf.feature.names
        for leaf in source.leaves
        if isinstance(leaf.feature, tfds.features.ClassLabel)
    }
