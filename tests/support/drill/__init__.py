"""Faults at random moments of a sweep on real Slurm; see docs/reference/operations.md."""
