"""This backend reads the text output of Slurm's commands, in releases 22.05 to 26.05."""
