"""Counts, orders and holds the samples of a source whose examples each give many, as windows."""
