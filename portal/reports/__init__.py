"""The admin view: use, outages, the collectors' health and the audit log, across all users."""
