"""This package says whether a result is good, by setting it against what could be expected."""
