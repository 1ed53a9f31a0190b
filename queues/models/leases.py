from django.db import models


class Lease(models.Model):
    """A lease is the right to do one piece of work; see queues.db.leases."""

    name = models.TextField(primary_key=True)
    holder = models.UUIDField()
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
