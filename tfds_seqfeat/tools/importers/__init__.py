"""Reads labelled data in the formats that people have it in: a folder for each format."""
