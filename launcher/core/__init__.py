"""Turns a template and the values typed into its form into job scripts, without Django."""
