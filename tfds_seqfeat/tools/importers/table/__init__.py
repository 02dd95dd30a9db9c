"""Tables that name files. Start at `importer.py`."""
