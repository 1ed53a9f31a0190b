"""Stores, tabulates, plots, compares and exports the results of runs."""
