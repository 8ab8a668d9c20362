"""What each command decides: a plan for the writers, a report for the readers."""
