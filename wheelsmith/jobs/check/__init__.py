"""`check`: will this wheel install and load elsewhere?"""
