from django.db import models

from launcher.models.sweeps import Sweep
from queues.models import NodeCheckSummary


class NodeCheck(NodeCheckSummary):
    """This row marks a sweep as a search for slow nodes. Its results are deleted with it."""

    summary = models.OneToOneField(
        NodeCheckSummary,
        models.CASCADE,
        parent_link=True,
        primary_key=True,
        db_column="nodesurvey_ptr_id",
    )
    sweep = models.OneToOneField(Sweep, models.CASCADE, related_name="node_check")
    figure = models.TextField(blank=True)  # compares the nodes; blank means the first reported
    kinds = models.JSONField(default=dict)  # the hardware of each node
    left_out = models.JSONField(default=list)  # hostlists, each with its reason
    later = models.JSONField(default=dict)  # the purpose and nodes of each retest or control

    class Meta:
        db_table = "launcher_survey"
