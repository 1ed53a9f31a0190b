"""The launcher submits benchmarks as Slurm jobs, and reads the results from their logs."""
