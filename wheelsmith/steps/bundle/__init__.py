"""`bundle`: gives a wheel the libraries that it needs. Start at step.py."""
