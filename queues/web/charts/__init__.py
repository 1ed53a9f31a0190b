"""The geometry of charts. Positions are percentages, so that one drawing fits any width."""
