"""What the readers yield, and how it is drawn."""
