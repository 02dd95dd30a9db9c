"""Imports and `sf.write` against their peers. Run `python -m benchmarks.importing --help`."""
