"""Mach-O, the format of macOS. Apple's `loader.h` and `fat.h` describe it."""
