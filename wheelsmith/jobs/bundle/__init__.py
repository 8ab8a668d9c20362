"""`bundle`: makes a wheel load where its build machine's libraries are absent."""
