"""What users run beside the readers: building from folders, inspecting, and the command line."""
