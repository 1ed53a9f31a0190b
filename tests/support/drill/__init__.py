"""Faults at random moments of a sweep on real Slurm; see docs/operations.md."""
