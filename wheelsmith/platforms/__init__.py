"""For each operating system: its loader's rules, its platform tags, and how a file is pointed at a library."""
