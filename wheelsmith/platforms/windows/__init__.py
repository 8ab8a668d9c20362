"""Windows: how a DLL is found, what every machine has, and the tags."""
