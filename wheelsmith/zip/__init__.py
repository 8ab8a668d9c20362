"""Zip archives: reading members at any offset, and writing them while keeping their compressed bytes."""
