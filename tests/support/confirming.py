"""Selecting jobs and confirming an action, by the forms that a browser would send."""

from urllib.parse import urlencode

from tests.support.pages import Page

URL = "/jobs/actions/"


def fields(page, selector):
    return [(field["name"], field.get("value", "")) for field in page.html.select(selector)]


class Question:
    """A confirmation page that has been opened."""

    def __init__(self, web, workers, url):
        self.web, self.workers, self.url = web, workers, url
        self.page = self.back()

    @classmethod
    def from_list(cls, web, workers, verb, query=""):
        """Ticks every box of the job list, and presses a button."""
        chosen = fields(Page(web.get(f"/jobs/?{query}")), "[form=selection], #selection input")
        return cls(web, workers, f"{URL}?{urlencode([*chosen, ('verb', verb)])}")

    def confirm(self, **typed):
        return self.confirm_by(self.page.html.select_one("main form"), **typed)

    def confirm_ticked(self, **typed):
        """Sends the page's confirmation, without the boxes that are not ticked."""
        form = self.page.html.select_one("main form[method=post]")
        for box in form.select("[type=checkbox]:not([checked])"):
            box.extract()
        return self.confirm_by(form, **typed)

    def confirm_by(self, form, **typed):
        sent = [(field["name"], field.get("value", "")) for field in form.select("input")]
        with self.workers():
            response = self.web.post(
                form.get("action", self.url),
                urlencode([*sent, *typed.items()]),
                content_type="application/x-www-form-urlencoded",
            )
        return Page(self.web.get(response.url) if response.status_code == 302 else response)

    def back(self):
        return Page(self.web.get(self.url))


class JobForm:
    """The page that changes or signals a job, which is sent with all that it shows."""

    def __init__(self, web, workers, job_id, verb="change"):
        self.web, self.workers = web, workers
        self.url = f"/clusters/alpha/jobs/{job_id}/{verb}/"
        self.page = Page(web.get(self.url))
        self.shown = dict(fields(self.page, "main input:not([type=radio]), main input[checked]"))

    def send(self, **typed):
        with self.workers():
            response = self.web.post(self.url, self.shown | typed)
        return Page(self.web.get(response.url) if response.status_code == 302 else response)
