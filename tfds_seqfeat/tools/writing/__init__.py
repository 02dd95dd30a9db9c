"""What building from folders and converting share: options, threads, shards and disk space."""
