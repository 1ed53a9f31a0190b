"""Computes the geometry of charts. Positions are percentages, so that a drawing fits any width."""
