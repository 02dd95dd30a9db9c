"""The TFDS feature connectors."""
