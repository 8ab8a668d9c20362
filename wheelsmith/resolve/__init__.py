"""Finds out who supplies each need of a wheel's binaries. `bundle`, `retag`, `inspect` and `check` share this."""
