"""`nodeglass up`: everything that makes an instance, under one supervisor."""
