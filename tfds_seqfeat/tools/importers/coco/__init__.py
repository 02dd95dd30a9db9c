"""COCO's JSON. Start at `importer.py`."""
