"""Published recipes, whole: colour, random choices and geometry together."""
