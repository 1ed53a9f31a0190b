"""This module plans a check: one small job that tries the software of one point."""

from launcher.core import check_script
from launcher.core.digests import short_digest
from launcher.planning.plan import Entry, Plan


class CheckPlan:
    def __init__(self, plan: Plan, entry: Entry) -> None:
        """Raises ValueError, with a sentence that says why, if the point cannot be checked."""
        self.template, self.entry = plan.template, entry
        destination, job = entry.destination, plan.job(entry)
        if destination.access.cluster.settings.simulated:
            raise ValueError("The demo has no real cluster behind it, so it has nothing to check.")
        self.resources = check_script.resources_for(job)
        try:
            destination.check(self.resources)
        except ValueError as error:
            raise ValueError(f"A job as small as a check cannot run there. {error}") from error
        made = check_script.render(job, self.resources)
        parameters = plan.template.spec.parameters.items()
        uploads = [str(job.names[name]) for name, one in parameters if one.type == "folder"]
        who = [destination.access.cluster.name, destination.access.identity.user]
        # A check holds for every point and form that would send the same job.
        self.digest = short_digest([who, made.script, made.files, uploads])
