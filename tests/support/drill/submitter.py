"""A person who submits her own script all through the drill, and notes what its page tells her."""

import random
import re
import threading
from collections import defaultdict

import httpx

SCRIPT = "own.sbatch"
NO_JOB, MAY_EXIST = "no job", "it may exist"
_TEXT = "#!/bin/bash\n#SBATCH -p cpu -A ml -t 5 --mem=100M\ntrue\n"
_FORM = "/clusters/lab/submit/"


class Submitter:
    """Her jobs have one name and one folder, and differ only in their argument, a number.

    She clicks twice on each form, and sends the same form again for as long as the site fails.
    """

    def __init__(self, rig, seed):
        self._rig, self._chance = rig, random.Random(seed)
        self._done, self._asked = threading.Event(), threading.Event()
        self._web, self._link = httpx.Client(trust_env=False, timeout=90), None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self.forms = 0
        self.told = defaultdict(list)  # by submission: job ids, NO_JOB and MAY_EXIST
        rig.lab.run("sh", "-c", f"cat >{SCRIPT}", user="alice", stdin=_TEXT)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._web.close()

    def submit_now(self):
        self._asked.set()

    def stop(self):
        self._done.set()
        self._asked.set()
        self._thread.join()

    def reload_every_page(self):
        for (submission,) in self._rig.rows("SELECT id FROM launcher_scriptsubmission"):
            self._read(submission)

    def _work(self):
        while not self._done.is_set():
            self._asked.clear()
            self.forms += 1
            self._submit(self.forms)
            self._asked.wait(self._chance.uniform(0, 40 if self._rig.plan.hurried else 20))

    def _submit(self, number):
        while not self._done.is_set():
            try:
                for submission in {self._click(number), self._click(number)}:
                    self._read(submission)
            except httpx.HTTPError:  # This is one of the faults.
                self._done.wait(2)
            else:
                return

    def _click(self, number):
        if self._link != (link := self._rig.instance.link):  # A new `up` has another port.
            self._ask("GET", link.removeprefix(self._rig.instance.url))
            form = self._ask("GET", f"{_FORM}?paste").text
            self._token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[1]
            self._link = link
        typed = {"path": SCRIPT, "arguments": number, "key": number, "draft-key": f"{number:016}"}
        typed |= {"action": "submit", "csrfmiddlewaretoken": self._token}
        address = self._ask("POST", _FORM, data=typed).headers["Location"]
        return int(re.fullmatch(r"/submissions/(\d+)/", address)[1])

    def _read(self, submission):
        page = self._ask("GET", f"/submissions/{submission}/")
        address = page.headers.get("Location", "")
        if job := re.search(r"/clusters/lab/jobs/(\d+)/", address or page.text):
            self.told[submission].append(int(job[1]))
        elif address.startswith(_FORM) and 'id="refusal"' in self._ask("GET", address).text:
            self.told[submission].append(NO_JOB)
        else:
            self.told[submission].append(MAY_EXIST)

    def _ask(self, method, path, **more):
        response = self._web.request(method, self._rig.instance.url + path, **more)
        return response.raise_for_status() if response.is_server_error else response
