"""This backend simulates a cluster, for trying Nodeglass without one."""

from queues.backends.demo.backend import DemoBackend

__all__ = ["DemoBackend"]
