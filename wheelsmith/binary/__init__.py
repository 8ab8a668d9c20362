"""Shared libraries and programs: what they need, and how they are changed. Other packages never import a format."""
