from django.conf import settings
from django.db import models


class Draft(models.Model):
    """A draft is a form as it was last previewed, so that Back and reload can show it again."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.TextField()  # in the form's address
    typed = models.JSONField(default=dict)
    saved_at = models.DateTimeField(auto_now=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "key"], name="one_draft")]

    def __str__(self) -> str:
        return f"Draft {self.key}"
