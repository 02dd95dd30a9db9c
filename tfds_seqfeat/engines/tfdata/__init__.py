"""The tf.data reader. Everything here is pure graph."""
