"""Looks at any prepared dataset, in numbers and in pictures, without TensorFlow."""
