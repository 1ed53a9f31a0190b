"""This package works out where a job fits, why one waits, and why GPUs are idle.

Its times are seconds since 1970, and infinity stands for a time that is not known.
"""
