import re
import tomllib

import pytest

from tests.support.surface import ROOT, listed

PAGES = [ROOT / "README.md", ROOT / "tests/lab/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_file = pytest.mark.parametrize("file", PAGES, ids=lambda file: str(file.relative_to(ROOT)))


def anchors(file):
    headings = re.findall(r"^#+ (.+)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@each_file
def test_links_lead_somewhere(file):
    def leads_somewhere(path, anchor):
        target = file.parent / path if path else file
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", file.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_examples_of_toml_are_toml():
    manual = "".join(file.read_text() for file in PAGES)
    examples = re.findall(r"```toml\n(.+?)```", manual, re.DOTALL)
    assert examples
    assert all(map(tomllib.loads, examples))


def test_every_flag_setting_and_metric_is_in_the_manual():
    words = set(re.findall(r"[\w-]+", "".join(file.read_text() for file in PAGES)))
    ours = (line for line in listed() if line.startswith(("command", "setting", "metric")))
    names = {re.split(r"[ .]", line)[-1].removeprefix("nodeglass_") for line in ours}
    assert sorted(names - words) == []
