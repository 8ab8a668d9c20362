"""Bundling for Linux: search paths, forwarders and preloads."""
