"""Where a job fits, why one waits, and why GPUs idle: reasoning over what is stored.

Times are seconds since the epoch here, and infinity is a time that is not known.
"""
