"""Decides what is read and how it is batched, in plain Python that both readers follow."""
