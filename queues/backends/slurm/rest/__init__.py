"""This backend reads slurmrestd. It decodes replies by their shape, not by their version."""
