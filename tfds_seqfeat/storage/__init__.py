"""Finds a prepared dataset, and reads and parses its records."""
