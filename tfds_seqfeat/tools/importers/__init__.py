"""Reads labelled data in the formats that people have it in: one module for each format."""
