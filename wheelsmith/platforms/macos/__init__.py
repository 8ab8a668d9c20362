"""macOS: how dyld finds a library, and the tags."""
