"""PE, the format of Windows' DLLs and programs. Microsoft's "PE Format" describes it."""
