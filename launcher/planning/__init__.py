"""This package works out what a form would run, where, and at what cost. It stores nothing."""
