"""The ELF format: bytes in, values out. It knows nothing of archives, wheels or this host."""
