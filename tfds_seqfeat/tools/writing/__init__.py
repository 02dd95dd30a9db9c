"""Writes datasets: for `sf.write`, for folders and imports, and for `sf.convert`."""
