"""Each backend implements the scheduler protocol for one kind of cluster, without Django."""
