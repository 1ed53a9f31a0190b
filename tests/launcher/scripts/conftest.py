import pytest

from tests.support.pages import Page

SCRIPT = "#!/bin/bash\n#SBATCH -t 1:00:00 --gres=gpu:2\n#SBATCH --mem=4G\ntrain\n"
FORM = "/clusters/alpha/submit/"


@pytest.fixture
def script(slurm, home, collect):
    slurm.add_node("n1", gpus=4)
    collect()
    (home / "proj").mkdir()
    (file := home / "proj" / "go.sh").write_text(SCRIPT)
    return file


def typed_in(page):
    """Returns what a browser would post of the page's form."""
    found = {one["name"]: one.get_text().removeprefix("\n") for one in page.html.select("textarea")}
    for one in page.html.select("#script-form input[name]:not([type=file])"):
        if one["type"] != "checkbox" or one.has_attr("checked"):
            found[one["name"]] = one.get("value", "")
    return found


@pytest.fixture
def follow(script, web, workers):
    """Follows redirects, and lets the workers answer each page before it is looked at."""

    def following(path):
        for _ in range(3):
            with workers():
                response = web.get(path)
            if response.status_code == 302:
                return following(response.url)
        return Page(response)

    return following


@pytest.fixture
def press(web, workers, follow):
    """Posts a page's form with changes, and returns the page that this leads to."""

    def pressing(page, **changes):
        with workers():
            response = web.post(FORM, typed_in(page) | changes)
        return follow(response.url)

    return pressing
