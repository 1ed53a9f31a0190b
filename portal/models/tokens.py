from django.db import models
from django.utils import timezone

from portal.models.users import User


class Token(models.Model):
    """A token lets a program in as its owner. Only a digest of the secret is kept."""

    class Scope(models.TextChoices):
        READ = "read", "Read"
        WRITE = "write", "Read, submit and cancel"
        METRICS = "metrics", "Metrics only"

    owner = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.TextField()
    digest = models.TextField(unique=True)
    scope = models.TextField(choices=Scope)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)
    form_key = models.TextField(blank=True)  # identifies its form, which may be sent twice

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "form_key"], condition=~models.Q(form_key=""), name="one_token"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= timezone.now()
