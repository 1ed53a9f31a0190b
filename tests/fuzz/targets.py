"""All of them, by name. Django has to be set up."""

from tests.fuzz import files, slurm, typed

TARGETS = slurm.TARGETS | typed.TARGETS | files.TARGETS
