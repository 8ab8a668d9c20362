"""Lets `python -m wheelsmith` run the command line."""

from wheelsmith.cli.main import main

main()
