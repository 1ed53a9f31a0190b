"""This is the table of messages. A line belongs to the first rule that accepts it."""

from queues.failures.rules import banners, communication, gpus, programs, resources, setup, slurm

RULES = (
    *slurm.RULES,
    *resources.RULES,
    *gpus.RULES,
    *setup.RULES,
    *programs.CRASHES,
    *communication.RULES,
    gpus.LOOSE,
    *setup.FILES,
    *programs.ERRORS,
    *banners.RULES,
)
