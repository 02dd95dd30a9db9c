"""What samples are made of: field specs, columns, blocks, and the padded arrays that users get."""
