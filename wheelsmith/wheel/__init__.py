"""The wheel format: its names and metadata, reading one, and writing a draft."""
