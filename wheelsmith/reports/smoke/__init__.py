"""`smoke`: does this wheel install and run, without the help of this host? Start at report.py."""
