from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone


class SuiteRun(models.Model):
    """A suite run is one run of a suite on some nodes. Each of its tests is a sweep."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="suite_runs")
    key = models.TextField(unique=True)  # so that a form sent twice makes one
    suite_name = models.TextField()
    title = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    nodelist = models.TextField()  # every node that was chosen, tested or not
    tests = models.JSONField(default=list)  # see suites/running.py
    typed = models.JSONField(default=dict)  # the form as it was filled in
    text = models.TextField()  # the suite's file, so that it outlives edits

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("suite_run", args=[self.pk])
