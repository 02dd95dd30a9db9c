"""The `tfds-seqfeat` command."""
