"""Benchmarks: from a form to a job, and from its log to figures."""
