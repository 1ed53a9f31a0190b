from functools import cached_property
from typing import Any

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models
from django.utils import timezone

from queues.models.clusters import Cluster
from queues.models.fields import NamesField


class Role(models.TextChoices):
    """Coordinator is no role, since Slurm says who coordinates an account."""

    USER = "user"
    SUPPORT = "support"
    ADMIN = "admin"


class Person(AbstractBaseUser):
    """This is the part of the user model that the queues app needs."""

    role = models.CharField(max_length=10, choices=Role, default=Role.USER)
    viewed_by: "Person | None" = None  # the admin who, for this request, is looking as them
    clusters: "models.QuerySet[Cluster] | None" = None  # read once, while a page is made for them

    class Meta:
        abstract = True

    @property
    def sees_all(self) -> bool:
        return self.role in (Role.SUPPORT, Role.ADMIN)

    @property
    def may_change(self) -> bool:
        return self.role != Role.SUPPORT and self.viewed_by is None

    @property
    def may_administer(self) -> bool:
        return self.role == Role.ADMIN and self.viewed_by is None

    @cached_property
    def unix_user_on(self) -> "dict[int, UnixUser]":
        """Returns their Unix users by the cluster's id, as first read in this request."""
        return {one.cluster_id: one for one in UnixUser.objects.filter(person=self.pk)}

    @cached_property
    def identities(self) -> dict[int, Any]:
        """queues.access.identities caches its results here for the length of one request."""
        return {}


class UnixUser(models.Model):
    """This is a person's Unix user on one cluster, as the configuration maps it."""

    person = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="unix_users")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="unix_users")
    name = models.TextField()

    # These come from its UnixUserRecord. Without a uid, the cluster has no such user.
    checked_at = models.DateTimeField(null=True)
    uid = models.BigIntegerField(null=True)
    groups = NamesField()
    home = models.TextField(blank=True)

    public_key = models.TextField(blank=True)
    sealed_key = models.TextField(blank=True)  # the private one, encrypted
    may_retry_login = models.BooleanField(default=False)  # see queues.access.keys

    class Meta:
        verbose_name = "Unix user"
        constraints = [models.UniqueConstraint(fields=["person", "cluster"], name="one_unix_user")]

    def __str__(self) -> str:
        return f"{self.name} on {self.cluster}"


class AuditEntry(models.Model):
    """All names are copies, so that an entry outlives what it is about."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.TextField(blank=True)
    action = models.TextField()
    cluster = models.TextField(blank=True)
    unix_user = models.TextField(blank=True)
    target = models.TextField(blank=True)
    detail = models.TextField(blank=True)
    address = models.TextField(blank=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.target}"
