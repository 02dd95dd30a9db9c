"""The engine of `sf.load`, and `sf.padded_batch` and `sf.rebatch`. Start at `engine.py`."""
