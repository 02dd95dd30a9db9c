"""Turns the arguments of a reader into a `Plan`, which either engine runs. Start at `plan.py`."""
