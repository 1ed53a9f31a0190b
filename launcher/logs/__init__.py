"""This package parses a benchmark's log into a status and figures, without Django."""
