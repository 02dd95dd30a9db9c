"""Decodes stored images inside a TensorFlow graph."""
