"""Limits, fair share and budgets, as they bear on one person."""
