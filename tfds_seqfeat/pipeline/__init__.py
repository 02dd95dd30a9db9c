"""Compiles the arguments of a reader into a `Pipeline`, which either engine can run."""
