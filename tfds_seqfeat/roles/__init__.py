"""What geometry does to each kind of field. A role is a class in any file of this folder."""
