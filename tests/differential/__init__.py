"""Real Slurm judges Fit and why, on clusters, loads and scripts that are drawn from a seed."""
