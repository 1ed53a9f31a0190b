"""All of them, by name. Django has to be set up."""

from tests.fuzz import files, slurm, slurmrestd, typed

TARGETS = slurm.TARGETS | slurmrestd.TARGETS | typed.TARGETS | files.TARGETS
