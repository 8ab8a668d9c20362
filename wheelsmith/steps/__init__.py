"""The steps of the pipeline. Each takes the drafts of a set and returns new ones; pipeline.py has their order."""
