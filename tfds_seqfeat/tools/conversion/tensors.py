"""Chooses the connector of a converted tensor, which holds its role where a connector can."""

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.features import stand_ins, tfds_private
from tfds_seqfeat.features.sequence import Sequence
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.roles.boxes import Box

stock = tfds.features

OURS = (Tensor, stand_ins.ExactTensor, stand_ins.BitsTensor, stand_ins.PackedTensor)
# These add nothing to a tensor that another connector would lose.
PLAIN = (*OURS, stock.Tensor, stock.Scalar, stock.Text, stock.BBoxFeature)
_STOCK_BOX_FORMATS = ("REL_YXYX", "REL_XYXY", "YXYX", "XYXY", "XYWH")


def stock_box(role: Role, shape: Shape, dtype: np.dtype, old: Feature) -> Feature | None:
    """Gives the stock connector that stores this role, if there is one."""
    fits = isinstance(role, Box) and role.format in _STOCK_BOX_FORMATS
    if not fits or shape != (4,) or dtype != np.float32:
        return None
    return stock.BBoxFeature(bbox_format=role.name, doc=old.doc)


def our_tensor(old: Feature, shape: Shape, dtype: np.dtype, role: Role, depth: int) -> Feature:
    """`depth` is the number of sequences around it."""
    kind = np.str_ if dtype.kind == "O" else dtype.type
    encoding = "zlib" if _is_compressed(old) else "none"
    # A stock tensor whose first axis varies reads as a sequence, and its successor must too.
    is_list = not isinstance(old, OURS) and tfds_private.tensor_encoding(old) == "none"
    is_sequence = is_list and not depth and shape[:1] == (None,) and None not in shape[1:]
    if is_sequence and not role.is_raster and role.needs(shape[1:], dtype) is None:
        return Sequence(Tensor(shape=shape[1:], dtype=kind, role=role), doc=old.doc)
    return Tensor(shape=shape, dtype=kind, encoding=encoding, doc=old.doc, role=role)


def stock_tensor(old: Feature, shape: Shape, dtype: np.dtype, path: str) -> Feature:
    """As bytes, the stock connector keeps any number exactly."""
    stored = getattr(old, "stand_in", old)
    is_list = not isinstance(stored, stand_ins.BitsTensor | stand_ins.PackedTensor)
    if not is_list and dtype.kind == "O":
        raise ValueError(
            f"{path} holds texts of a varying shape, for which stock TFDS has no connector. "
            f"Convert without --encoding png or jpeg."
        )
    if is_list:
        encoding = tfds_private.tensor_encoding(stored)
    else:
        encoding = "zlib" if _is_compressed(old) else "bytes"
    return stock.Tensor(shape=shape, dtype=dtype.type, encoding=encoding, doc=old.doc)


def _is_compressed(tensor: Feature) -> bool:
    return getattr(tensor, "compress", False) or tfds_private.tensor_encoding(tensor) == "zlib"
