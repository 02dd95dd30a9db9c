"""Decides which samples form a batch and how far it is padded, and counts batches ahead."""
