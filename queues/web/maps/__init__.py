"""This package lays out and draws the occupancy map of a cluster."""
