"""The NumPy reader: it plans with example numbers, and reads and decodes a batch at a time."""
