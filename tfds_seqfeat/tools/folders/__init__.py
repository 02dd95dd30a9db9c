"""Builds a dataset from images that lie in folders."""
