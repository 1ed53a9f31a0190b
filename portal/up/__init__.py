"""`nodeglass up` runs every process of an instance under one supervisor."""
