"""The steps of `transform=`, a file for each kind."""
