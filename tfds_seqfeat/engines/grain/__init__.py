"""The NumPy engine. Only `dataset.py` and shuffling need Grain itself."""
