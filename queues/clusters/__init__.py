"""These modules guard the calls to a cluster: its identity, and how many run at once."""
