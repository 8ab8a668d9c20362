"""The GPU code within binaries: listing it, choosing from it, and writing it anew. docs/gpu-code.md has the formats."""
