"""What each page and command says about an array."""

import csv
import io
import re
from collections import Counter

from tests.support.api import Api
from tests.support.pages import Page


class Readers:
    def __init__(self, web, owner):
        self.web, self.api = web, Api(owner)

    def page(self, path, **query):
        response = self.web.get(
            path, query or None, headers={"HX-Request": "true"} if "q" in query else {}
        )
        assert response.status_code == 200
        return Page(response)

    def exported(self, **query):
        content = b"".join(self.web.get("/jobs.csv", query).streaming_content)
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))

    def states(self, cluster, array_id):
        """Its tasks by state, as the API and the CSV both have them."""
        query = {"cluster": cluster, "array": array_id}
        listed, exported = Counter(), Counter()
        for job in self.api.items("/jobs", per_page=500, **query):
            listed[job["state"]] += 1 if job["task_count"] is None else job["task_count"]
        for line in self.exported(who="all", **query):
            exported[line["state"]] += int(line["task_count"] or 1)
        assert listed == exported
        return +listed

    def size(self, cluster, array_id, name):
        """Such as "20 tasks", once the list, search, job page, CSV and API are seen to agree."""
        listed = Page(self.web.get("/jobs/", {"who": "all", "cluster": cluster, "q": name}))
        (row,) = listed.column("Job")
        assert row.startswith(f"{array_id},"), row
        size = row.partition(",")[2]
        hit = f"Array {array_id} {name} {size}, "
        hits = self.page("/search/", q=name).all(".hits a")
        assert [one for one in hits if one.startswith(hit) and one.endswith(f" on {cluster}")]
        unfolded = self.page("/jobs/", who="all", cluster=cluster, array=array_id)
        assert unfolded.text("#list-head .tag") == f"Array {array_id}, of {size}"
        job = self.page(f"/clusters/{cluster}/jobs/{array_id}/")
        assert f"Part of array {array_id}, of {size}" in job.all("#relatives h2")
        assert job.all("#relatives .tasks .state") == listed.all(".tasks .state")
        assert self.states(cluster, array_id).total() == int(re.sub(r"\D", "", size))
        return size

    def found(self, cluster, text):
        """The records that the list's search finds for an id."""
        return [line["display_id"] for line in self.exported(who="all", cluster=cluster, q=text)]
