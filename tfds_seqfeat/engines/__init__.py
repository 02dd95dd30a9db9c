"""The two engines, which move samples as a `Pipeline` says."""
