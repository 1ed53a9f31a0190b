"""A backup is one file with all that an instance has stored, which any later release can read."""
