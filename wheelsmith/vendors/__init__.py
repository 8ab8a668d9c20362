"""What is known about vendors' libraries. Their names appear only in data/."""
