from django.db import models

from portal.models.users import User
from queues.models import Cluster


class UnlinkedKey(models.Model):
    """This keeps a person's ssh key for a Unix user that they are no longer linked to.

    Nothing uses it. It is given back if the link returns, as after a slip in the configuration.
    """

    person = models.ForeignKey(User, models.CASCADE, related_name="unlinked_keys")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    name = models.TextField()
    public_key = models.TextField()
    sealed_key = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["person", "cluster", "name"], name="one_unlinked_key")
        ]

    def __str__(self) -> str:
        return f"key of {self.name} on {self.cluster}"
