"""This package holds the views, and the maps, charts and tables that they draw."""
