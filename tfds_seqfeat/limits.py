"""The sizes past which input is refused. docs/limits.md gives the reasons."""

import os

MAX_IMAGE_PIXELS = 160_000_000
# TensorFlow refuses a larger zstd frame.
MAX_IMAGE_BYTES = 1 << 30
MAX_SEQUENCE_DEPTH = 8
# The furthest that a window may reach from its anchor, so that positions fit in int32.
MAX_OFFSET = 1_000_000
# Protocol buffers stop at 2 GiB; the margin leaves room for keys and lengths.
MAX_RECORD_BYTES = 2_000_000_000

BATCH_BYTES_VARIABLE = "TFDS_SEQFEAT_MAX_BATCH_BYTES"


def max_batch_bytes() -> int:
    """The most bytes that one field may take once it is padded."""
    return int(os.environ.get(BATCH_BYTES_VARIABLE, 4 << 30))
