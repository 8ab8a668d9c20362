"""What users ask for: each command's options, the configuration file, and the globs and sizes that they type."""
