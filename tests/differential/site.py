"""A Nodeglass site in this process, on which each of a centre's users has a login."""

import time
import traceback
from unittest import mock

from django.conf import settings
from django.test import Client

from portal.config.site import Login
from portal.config.site import Site as SiteSettings
from portal.logins import people, unix_users
from portal.models import User
from queues.backends.settings import ClusterSettings
from queues.backends.slurm.text import backend, placements
from queues.collector import cycle
from queues.collector.sources import SOURCES
from queues.models import Cluster
from queues.scheduler.transports import Reply
from tests.differential.centre import USERS
from tests.support import recordings
from tests.support.api import token_of

ADMIN = "dana"
OTHER_VIEWERS = {ADMIN: "admin", "carol": "support", "visitor": "user"}  # the last is no Unix user
_NOT_NEEDED = {"history", "retention", "usage", "sstat", "telemetry", "ledger"}
_STEADY = {"settings", "partitions", "switches", "users", "groups", "privacy", "verdicts"}


class Recorder:
    """A transport that keeps the last reply to each command. Without Slurm, it replays them."""

    def __init__(self, slurm=None, replies=None):
        self.slurm, self.replies = slurm, replies or {}

    def run(self, command, *, timeout_s, stdin="", variables=None):
        key, mark = recordings.key_of(command), recordings.mark_in(command, variables)
        if self.slurm:
            status, output, errors = self.slurm.call(command, "portal", stdin, variables)
            self.replies[key] = status, output.replace(mark, recordings.MARK), errors
        status, output, errors = self.replies.get(key, (1, "", "It was not recorded."))
        return Reply(status, bytearray(output.replace(recordings.MARK, mark).encode()), errors)


class Site:
    def __init__(self, transport):
        settings.PERSONAL = False
        settings.SITE = SiteSettings(logins={"local": Login("local", "local", "Local account")})
        declared = ClusterSettings(
            "lab", "a lab", options={"act_as": "sudo"}, unix_users={"local": "{user}"}
        )
        vars(declared)["backend"] = backend.TextBackend(transport)
        settings.CLUSTERS = {"lab": declared}
        self.cluster = Cluster.objects.create(name="lab")
        self.pages = 0
        self.failures = []  # what gave a 500, and the sources that could not be read
        self._browsers, self._tokens = {}, {}
        for name, role in (dict.fromkeys(USERS, "user") | OTHER_VIEWERS).items():
            unix_users.link(user := User.objects.create(username=f"local:{name}", role=role))
            self._tokens[name] = token_of(user, "read")
            self._browsers[name] = Client(raise_request_exception=False, SERVER_NAME="localhost")
            self._browsers[name].force_login(user, people.BACKEND)

    def collect(self, *, everything=False):
        names = SOURCES.keys() - _NOT_NEEDED - (set() if everything else _STEADY)
        # It lists all placements every time, so that its replies alone are the cluster's state.
        with (
            mock.patch.object(placements, "FEW_JOBS", -1),
            mock.patch.object(backend, "BY_ID_SHARE", 0),
        ):
            assert cycle.collect(self.cluster, names)
        self.collected_at = time.time()
        for source in self.cluster.sources.filter(name__in=names):
            if problem := source.error or source.warning:
                self.failures.append({"kind": "unread", "source": source.name, "error": problem})

    def fit(self, user, query):
        """Returns the options, or else why the request is refused."""
        response = self._api(user, "/fit", query)
        if response.status_code == 200:
            return response.json()["items"], ""
        return [], response.text if response.status_code == 422 else ""

    def why(self, user, job_id):
        response = self._api(user, f"/clusters/lab/jobs/{job_id}/why")
        return response.json() if response.status_code == 200 else None

    def marked_as_stuck(self):
        marked = self.cluster.jobs.filter(state="PENDING").exclude(stuck_on="")
        return {str(job_id) for job_id in marked.values_list("job_id", flat=True)}

    def visit(self, user, path, query=None, **headers):
        response = self._browsers[user].get(path, query, headers=headers)
        self.pages += 1
        if response.status_code >= 500:
            error = "".join(traceback.format_exception(*response.exc_info or [None])[-8:])
            asked = {"user": user, "path": path, "query": query}
            self.failures.append({"kind": "500", **asked, "error": error})
        else:
            assert response.status_code in (200, 404, 422), (path, response)
        return response

    def _api(self, user, path, query=None):
        token = f"Bearer {self._tokens[user]}"
        return self.visit(user, f"/api/v1{path}", query, Authorization=token)
