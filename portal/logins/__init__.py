"""This package has the ways to log in. Every outside provider ends in `people.admit`."""
