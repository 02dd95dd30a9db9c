"""Turns the members of a `Padded` into nested lists, and nested lists into those members."""

from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.arrays.frameworks import Tensor

# The items at one depth of nested lists, each by the indices that lead to it.
Items = dict[tuple[int, ...], Tree]


def cut(values: Tensor, lengths: list[np.ndarray], sizes: np.ndarray) -> Tree:
    """Gives the real elements as views of `values`, in a list for each axis around them."""
    if sizes.ndim == 1:
        return values[tuple(map(slice, sizes.tolist()))] if sizes.size else values
    count = len(values)  # A batch axis has no length of its own.
    if lengths and lengths[0].ndim == 0:
        count, lengths = int(lengths[0]), lengths[1:]
    if sizes.ndim == 2 and not sizes.size:
        return list(values[:count])
    return [cut(values[i], [n[i] for n in lengths], sizes[i]) for i in range(count)]


def descend(lists: Tree, depth: int | None) -> tuple[Items, list[np.ndarray]]:
    """Gives the elements, and for each axis around them the lengths of its lists, padded.

    Args:
        lists: The nested lists.
        depth: How deep the elements lie. With None, every list and tuple is an axis.
    """
    items: Items = {(): lists}
    lengths: list[np.ndarray] = []
    while len(lengths) != depth:
        are_lists = [isinstance(item, list | tuple) for item in items.values()]
        if depth is None and not any(are_lists):
            break
        if not all(are_lists):
            place = list(items)[are_lists.index(False)]
            raise ValueError(
                f"from_list: the item at {list(place)} is a {type(items[place]).__name__}, where a "
                f"list belongs. Nest all elements equally deep, and as deep as in `like`, if given."
            )
        level = np.zeros(outer_shape(lengths), np.int32)
        for place, item in items.items():
            level[place] = len(item)
        lengths.append(level)
        items = {(*place, i): x for place, item in items.items() for i, x in enumerate(item)}
    return items, lengths


def outer_shape(lengths: Sequence[np.ndarray]) -> list[int]:
    """Gives the length of the longest list on each axis."""
    return [int(level.max(initial=0)) for level in lengths]


def paste(
    elements: Items, outer: Sequence[int], sized: int | None, blank: Tensor
) -> tuple[Tensor, np.ndarray]:
    """Gives the elements in one padded array, and their sizes.

    Args:
        elements: Arrays, tensors, numbers or text.
        outer: The lengths of the axes around them.
        sized: How many of their first axes `sizes` gives, or None to go by their shapes.
        blank: It stands for the elements' shape, dtype and framework if there are none.
    """
    arrays = frameworks.of_one_kind(list(elements.values())) or [blank]
    if len({array.ndim for array in arrays}) > 1:
        raise ValueError(
            f"from_list: the elements have the ranks {sorted({x.ndim for x in arrays})}. Give all "
            f"of them the same number of axes."
        )
    shapes = np.array([tuple(array.shape) for array in arrays], np.int32)
    rank, varying = shapes.shape[1], np.flatnonzero(np.ptp(shapes, axis=0))
    least = int(varying.max(initial=-1)) + 1
    if sized is None:
        sized = max(least, 2 if rank == 3 else 0)  # An image always has its height and width.
    if not least <= sized <= rank:
        raise ValueError(
            f"from_list: sizes cannot give {sized} axes of elements that have {rank} and differ on "
            f"the axes {varying.tolist()}. Give sized= a number from {least} to {rank}."
        )
    values = frameworks.padding_for(arrays, [*outer, *shapes.max(0).tolist()])
    sizes = np.zeros([*outer, sized], np.int32)
    for place, array, shape in zip(elements, arrays, shapes, strict=False):
        values[(*place, *map(slice, array.shape), ...)] = array
        sizes[place] = shape[:sized]
    return values, sizes
