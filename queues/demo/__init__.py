"""A simulated cluster, for trying Nodeglass without one."""

from queues.demo.backend import DemoBackend

__all__ = ["DemoBackend"]
