"""YOLO's text files. Start at `importer.py`."""
