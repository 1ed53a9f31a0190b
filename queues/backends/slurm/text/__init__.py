"""The backend that reads the text output of Slurm's commands, for 22.05 to 26.05."""
