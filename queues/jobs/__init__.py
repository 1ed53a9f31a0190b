"""This package finds, lists and acts on stored jobs."""
