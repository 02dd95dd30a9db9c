"""Pascal VOC's XML. Start at `importer.py`."""
