"""Rewrites a prepared dataset with other connectors, encodings or sizes."""
