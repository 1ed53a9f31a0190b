"""The URLs that people ask for. Each public method draws one for a kind of page."""

import random
from datetime import timedelta
from urllib.parse import urlencode

from django.utils import timezone

from queues.models import Job
from queues.web.jobs.columns import COLUMNS
from tests.scale import workload
from tests.scale.cluster import FIRST_ID


class RandomUrls:
    def __init__(self, cluster, seed=3):
        self.draw, self.world = random.Random(seed), cluster.settings.backend
        self.pick, self.user = self.draw.choice, self.world.work.user
        last = Job.objects.filter(job_id__lt=FIRST_ID).order_by("-job_id").first()
        self.finished = last.job_id

    def _node(self):
        return workload.node_name(self.draw.randrange(self.world.size))

    def _filters(self):
        """Returns up to two filters."""
        every = {
            "state": self.pick(
                ("live", "running", "waiting", "stuck", "ended", "unsuccessful", "idle")
            ),
            "partition": self.pick(list(workload.MODELS)),
            "user": self.user(),
            "account": workload.accounts_of(self.user())[0],
            "since": self.pick(("1h", "1d", "7d", "30d")),
            "node": self._node(),
        }
        chosen = dict(self.draw.sample(sorted(every.items()), self.pick((0, 1, 1, 2))))
        return {"who": self.pick(("all", "all", "all", ""))} | chosen

    def _page(self):
        return self.pick((1, 1, 1, 2, 5, 20))

    def job_list(self):
        return "/jobs/?" + urlencode(self._filters() | {"page": self._page()})

    def sorted_job_list(self):
        key = self.pick([key for key, column in COLUMNS.items() if column.sort])
        order = {"sort": self.pick(("", "-")) + key, "page": self._page()}
        return "/jobs/?" + urlencode(self._filters() | order)

    def thousandth_page(self):
        return "/jobs/?who=all&page=1000"

    def totals(self):
        return "/"

    def job_page(self):
        running = self.pick(list(self.world.placed))
        return f"/clusters/big/jobs/{self.pick((running, self.draw.randint(1, self.finished)))}/"

    def node_page(self):
        return f"/clusters/big/nodes/{self._node()}/"

    def map(self):
        usual = ("", "", "", "", "", "", "?mode=cpu", "?colour=account", "?partition=h100")
        return "/clusters/big/" + self.pick((*usual, "?group=partition", "?colour=usage"))

    def block(self):
        first = 100 * self.draw.randrange(max(1, self.world.size // 200))
        edges = {"first": workload.node_name(first), "last": workload.node_name(first + 99)}
        return "/clusters/big/?" + urlencode({"section": "H100", **edges})

    def fit(self):
        gpus = self.pick(("", "h100:", "a100:", "l40s:")) + self.pick("11248")
        asked = {"gpus": gpus, "cpus": self.pick((4, 16, 64)), "mem": self.pick(("32G", "256G"))}
        asked |= {"nodes": self.pick((1, 1, 1, 2, 16)), "time": self.pick(("1h", "8h", "1d", "2d"))}
        return "/fit/?" + urlencode(asked)

    def why(self):
        waiting = [job.job_id for job in self.world.all_jobs.values() if job.state == "PENDING"]
        return f"/clusters/big/jobs/{self.pick(waiting)}/"

    def history_search(self):
        word, old = self.pick(workload.WORDS), self.draw.randint(1, self.finished)
        texts = (word, f"{word}-{self.draw.randrange(400)}", f"{old:x}"[:5], old, "no-such-name")
        return "/jobs/?" + urlencode({"who": "all", "q": self.pick((*texts, self.user()))})

    def years_use(self):
        first = timezone.now().date() - timedelta(days=self.draw.randrange(330, 365))
        period = self.pick(({"period": "365d"}, {"first": first}))
        return "/admin/?" + urlencode(period | {"by": self.pick(("user", "account"))})
