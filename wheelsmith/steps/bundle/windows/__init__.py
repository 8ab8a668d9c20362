"""Bundling for Windows: renamed imports, and the code that tells the loader where to look."""
