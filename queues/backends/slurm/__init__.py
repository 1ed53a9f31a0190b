"""Only this package knows Slurm's commands, versions and spellings."""
