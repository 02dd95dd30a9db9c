"""One image to bytes and back. docs/format.md describes the bytes."""
