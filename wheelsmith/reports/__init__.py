"""The commands that only read: `inspect`, `check` and `diff`."""
