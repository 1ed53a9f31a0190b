"""These reports show staff the usage, outages, health and audit log of a site."""
