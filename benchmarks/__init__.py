"""Times wheelsmith beside its peers. Run with `python3 dev.py benchmark`."""
