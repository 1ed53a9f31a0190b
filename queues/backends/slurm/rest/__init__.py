"""The backend that reads slurmrestd. Replies are decoded by their shape, not by their version."""
