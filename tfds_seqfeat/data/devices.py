"""Moves the members of a `Padded`, `Ragged` or `Patches` as PyTorch's `Tensor.to` does."""

from collections.abc import Mapping, Sequence

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.frameworks import Tensor


def moved(
    members: Sequence[Tensor], arguments: Sequence[object], options: Mapping[str, object]
) -> list[Tensor]:
    """Gives the members as tensors, after `to(*arguments, **options)`.

    The first member is the values. The others count and index, so they take only the device.
    """
    import torch

    placement = {name: options[name] for name in ("non_blocking", "copy") if name in options}
    target = {name: options[name] for name in options if name != "memory_format"}

    def placed(member: Tensor) -> Tensor:
        if isinstance(member, tuple | list):  # A DataLoader makes a list of the lengths.
            return tuple(map(placed, member))
        tensor = frameworks.to_torch(member)
        return tensor.to(tensor.new_empty(0).to(*arguments, **target).device, **placement)

    values = frameworks.to_torch(members[0])
    if isinstance(values, torch.Tensor):
        values = values.to(*arguments, **options)
    return [values, *map(placed, members[1:])]
