"""The array operations that NumPy and TensorFlow share, so that logic is written only once."""
