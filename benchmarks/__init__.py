"""tfds_seqfeat against its peers. Run `python -m benchmarks --help`."""
