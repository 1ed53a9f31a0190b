"""A snapshot holds one revision of a cluster's nodes and live jobs, in columns."""
