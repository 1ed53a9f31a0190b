import subprocess
from dataclasses import replace

import pytest

from launcher.core import figures, script
from launcher.core.spec import templates

NODE_CHECK = templates()["node-check"]
SMALL = script.Resources(partition="main", cpus=2, memory_mib=128, time_s=61)


def bash(text, folder):
    return subprocess.run(
        ["bash"], input=text, cwd=folder, capture_output=True, text=True, check=True
    ).stdout


def test_node_check_measures_every_figure_and_leaves_no_file(tmp_path):
    log = bash(script.render(NODE_CHECK, SMALL, {"seconds": 1, "disk_mib": 8}), tmp_path)
    found = figures.read(NODE_CHECK.spec, log)
    assert found.keys() == NODE_CHECK.spec.figures.keys()
    assert min(found.values()) > 0
    assert not list(tmp_path.iterdir())


def test_a_value_stays_one_word_of_the_script(tmp_path):
    template = replace(NODE_CHECK, body="a=(1 2); printf '%s|' {{ word }} ${#a[@]}")
    word = "x; touch made $(touch made) '"
    assert bash(script.render(template, SMALL, {"word": word}), tmp_path) == f"{word}|2|"


@pytest.mark.parametrize("name", ["a\n#SBATCH --uid=0", "a --uid=0", "a#b", '"a'])
def test_a_value_cannot_add_an_option(name):
    with pytest.raises(ValueError, match="account"):
        script.render(NODE_CHECK, replace(SMALL, account=name), {"seconds": 1, "disk_mib": 8})


def test_the_last_attempts_figures_count():
    log = "cpu_one: 1.0 MB/s\r\ncpu_one: 2.5 MB/s\r\ncpu_all: nan MB/s\r\n"
    assert figures.read(NODE_CHECK.spec, log) == {"cpu_one": 2.5}
