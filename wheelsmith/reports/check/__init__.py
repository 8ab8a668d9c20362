"""`check`: will this wheel install and load elsewhere? Start at report.py."""
