"""This package stores, tabulates, plots, compares and exports the results of runs."""
