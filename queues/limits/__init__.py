"""This package works out the limits, fair share and budgets that apply to a user."""
