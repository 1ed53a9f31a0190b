import codecs

import pytest

from portal import config
from portal.provision import ProvisionError
from portal.provision.config_section import ConfigSection


@pytest.fixture
def file(tmp_path):
    return tmp_path / "nodeglass.toml"


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"# no end of line",
        codecs.BOM_UTF8 + b'# mine\r\n[Clusters.old]\r\nssh = "x"\r\n',
        "# größe\n[history]\n".encode(),
    ],
)
def test_the_cluster_is_added_and_every_other_byte_stays(file, before):
    file.write_bytes(before)
    (ssh_config := file.with_name('a "b" \\ 🚀')).touch()
    section = ConfigSection(file, "dom\\ada@head", str(ssh_config))
    section.add("team")
    options = config.load({"NODEGLASS_HOME": str(file.parent)}).clusters["team"].options
    assert (options["ssh"], options["ssh_config"]) == ("dom\\ada@head", str(ssh_config))
    assert file.read_bytes().startswith(before)
    assert (b"\r" in file.read_bytes()[len(before) :]) == (b"\r" in before)
    assert section.existing() == "team"


@pytest.mark.parametrize(
    ("text", "problem"),
    [('[clusters.team]\nssh = "other"', "reached in another way"), ("clusters = {}", "No section")],
)
def test_a_file_that_cannot_take_it_is_refused(file, text, problem):
    file.write_text(text)
    with pytest.raises(ProvisionError, match=problem):
        ConfigSection(file, "head", None).add("team")
    assert file.read_text() == text
