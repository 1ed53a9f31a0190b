"""This module names the directory on the cluster in which a run has its files."""

import posixpath

from queues.models import Cluster


def of_run(cluster: Cluster, home: str, template_name: str, tag: str) -> str:
    base = cluster.settings.run_directory.removeprefix("~/")
    return posixpath.join(home, base, f"{template_name}-{tag}")


def sibling(directory: str, template_name: str, tag: str) -> str:
    return posixpath.join(posixpath.dirname(directory), f"{template_name}-{tag}")
