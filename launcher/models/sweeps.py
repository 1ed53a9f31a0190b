from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from queues.models import NodeCheckSummary

if TYPE_CHECKING:
    from launcher.core.spec import Figure
    from launcher.core.targets import Target
    from launcher.core.template import Template


class Upload(models.Model):
    """An upload holds a working directory as a zip."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="uploads")
    summary = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    packed = models.BinaryField()

    def __str__(self) -> str:
        return self.summary


class Sweep(models.Model):
    """A sweep is all the runs that one form asked for, or the logs that were imported together."""

    class State(models.TextChoices):
        GOING = "going"
        PAUSED = "paused"
        CANCELLED = "cancelled"

    class Sharing(models.TextChoices):
        PRIVATE = "private", "Private"
        RESULTS = "results", "Everyone sees the results"
        ALL = "all", "Everyone sees results, scripts and logs"

    class Every(models.IntegerChoices):
        DAY = 1, "Every day"
        WEEK = 7, "Every week"
        FOUR_WEEKS = 28, "Every four weeks"

    MAX_RETRIES = 3

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="sweeps")
    key = models.TextField(unique=True)  # so that a form sent twice makes one
    asked = models.TextField(blank=True)  # a digest of the API request that made it
    title = models.TextField()
    template_name = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    state = models.TextField(choices=State, default=State.GOING)
    message = models.TextField(blank=True)  # why it paused itself, or did not recur
    waits_for = models.TextField(blank=True)  # the limit that holds its next run back
    concurrency = models.PositiveIntegerField(default=1)
    retries = models.PositiveIntegerField(default=0)
    is_single = models.BooleanField(default=False)  # of one point, run once
    is_import = models.BooleanField(default=False)
    is_check = models.BooleanField(default=False)  # of the software; it measures nothing
    needs_traits = models.BooleanField(default=False)  # see results/trait_backfill.py
    sharing = models.TextField(choices=Sharing, default=Sharing.PRIVATE)
    regressions = models.PositiveIntegerField(null=True)  # None until they have been counted
    misses = models.PositiveIntegerField(default=0)  # points that missed one of its targets
    suite = models.ForeignKey("SuiteRun", models.CASCADE, null=True, related_name="sweeps")

    every_days = models.PositiveIntegerField(choices=Every, null=True)
    time_of_day = models.TimeField(null=True)  # None for that of its first submission
    time_zone = models.TextField(default="UTC")
    next_at = models.DateTimeField(null=True)
    origin = models.ForeignKey("self", models.SET_NULL, null=True, related_name="recurrences")

    uploads = models.ManyToManyField(Upload, related_name="sweeps")
    refused = models.JSONField(default=dict)  # how many points, by reason
    typed = models.JSONField(default=dict)  # the form as it was filled in
    template_files = models.JSONField(default=dict)  # so that it outlives edits to the template

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.pk])

    @property
    def stage(self) -> str:
        """Returns the state that pages show, since `state` is only what the owner asked for."""
        if self.state == self.State.CANCELLED:
            return "cancelled" if self.finished_at else "cancelling"
        return "finished" if self.finished_at else str(self.state)

    @property
    def is_in_progress(self) -> bool:
        return self.stage in (self.State.GOING, self.State.PAUSED)

    @cached_property
    def template(self) -> "Template":
        # Jinja, YAML and the log readers would slow down the start of every command.
        from launcher.core.template import restore

        return restore(self.template_name, self.template_files)

    @cached_property
    def constants(self) -> dict[str, Any]:
        return self.template.constants(self.typed)

    @cached_property
    def fixed_variables(self) -> dict[str, str]:
        return self.template.fixed_variables(self.typed)

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        return self.template.all_figures(self.typed)

    @cached_property
    def targets(self) -> list["Target"]:
        from launcher.core import targets

        return targets.read(self.typed.get(targets.FIELD, ""), self.template.spec, self.figures)

    def change(self, **fields: object) -> None:
        Sweep.objects.filter(pk=self.pk).update(**fields)
        vars(self).update(fields)
        if "sharing" in fields:  # the pages of nodes know nothing of sweeps
            node_checks = NodeCheckSummary.objects.filter(nodecheck__sweep=self.pk)
            node_checks.update(is_shared=self.sharing != self.Sharing.PRIVATE)
            self.recount_others()

    def recount_others(self) -> None:
        """Marks the sweeps that may be compared with this one for a new count of regressions."""
        origin = self.origin_id or self.pk
        pinning = Q(owner__in=self.baselines.values("owner"), template_name=self.template_name)
        Sweep.objects.filter(pinning | Q(origin=origin, pk__gt=self.pk)).update(regressions=None)


class Baseline(models.Model):
    """A person compares matching points with this pinned point, as it ran on this hardware."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="baselines")
    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="baselines")
    point = models.PositiveIntegerField()
    hardware = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "sweep", "point", "hardware"], name="one_baseline"
            )
        ]

    def __str__(self) -> str:
        return f"{self.sweep} on {self.hardware}"
