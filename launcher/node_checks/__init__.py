"""Searches for slow nodes: sweeps whose points are nodes, or pairs of them."""
