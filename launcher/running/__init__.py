"""From a plan to jobs, and from their logs to results."""
