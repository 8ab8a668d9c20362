"""Zip archives and deflate streams. Knows nothing of wheels or ELF."""
