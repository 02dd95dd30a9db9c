"""The two engines, which move samples as a `Plan` says."""
