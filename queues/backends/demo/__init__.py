"""This backend simulates a cluster, for trying Nodeglass without one."""
