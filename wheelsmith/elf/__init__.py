"""ELF files: bytes in, values out. Knows nothing of archives, wheels or this host."""
