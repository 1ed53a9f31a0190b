"""Filters, links and the search box."""
