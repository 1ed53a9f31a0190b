"""This package turns a past moment into a snapshot, from recordings or else from accounting."""
