"""Everything that knows Slurm's commands, versions and spellings. No Django."""
