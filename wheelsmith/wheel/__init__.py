"""The wheel format: names, metadata, RECORD and installed places. Knows nothing of zip or ELF."""
