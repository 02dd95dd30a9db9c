"""LeRobot datasets. Start at `importer.py`."""
