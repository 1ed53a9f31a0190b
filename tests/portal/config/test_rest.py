import pytest

from portal import config
from portal.config import rest
from portal.doctor import clusters
from queues.backends.slurm.combined import CombinedBackend
from tests.support.slurmrestd import Replies, backend_on, jwt

PLAIN = 'rest = "http://127.0.0.1:6820"\ntoken_file = "token"\n'


@pytest.fixture
def load(tmp_path):
    def loading(keys):
        (tmp_path / "nodeglass.toml").write_text(f"[clusters.gamma]\n{keys}")
        return config.load({"NODEGLASS_HOME": str(tmp_path)}).clusters["gamma"]

    return loading


def test_two_keys_make_a_cluster_that_is_only_read(load, tmp_path):
    gamma = load(PLAIN)
    assert (gamma.read_only, gamma.route) == (True, "slurmrestd at http://127.0.0.1:6820")
    assert gamma.options["token_file"] == str(tmp_path / "token")
    assert gamma.backend.take_calls() == []


def test_a_route_beside_it_acts(load):
    gamma = load(PLAIN + 'ssh = "alice@login"')
    assert (gamma.read_only, type(gamma.backend)) == (False, CombinedBackend)
    assert gamma.route.endswith("and ssh alice@login")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("HTTPS://slurm.example.org/api/", "https://slurm.example.org/api"),
        ("unix:///run/restd", "unix:/run/restd"),
        ("unix:/run/restd", "unix:/run/restd"),
        ("/run/restd", "unix:/run/restd"),
    ],
)
def test_an_address_is_read_as_people_write_it(load, typed, meant):
    assert load(f'rest = "{typed}"\ntoken_file = "t"').options["rest"] == meant


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('rest = "http://a"', "needs a token"),
        ('token_file = "t"', "token_file has no use without slurmrestd"),
        ('rest = "a:6820"', "is not an address"),
        ('rest = "http://a:port"', "is not an address"),
        ('rest = "http://me:secret@a"', "may hold no user"),
        ('rest = "unix:run/restd"', "full path"),
        (f'rest = "http://a"\ntoken_file = "{jwt(signature="secret")}"', "Put that in a file"),
        (PLAIN + 'ca_file = "ca"', "no use without https"),
        (PLAIN + 'private_data = ["job"]', "holds job. Use"),
        (PLAIN + 'private_data = []\nssh = "a"', "no use where"),
    ],
    ids=lambda value: "" if "=" in value else value,
)
def test_a_mistake_is_named_with_its_fix(load, keys, said):
    with pytest.raises(config.ConfigError, match=said) as raised:
        load(keys)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("address", "is_exposed"),
    [
        ("http://slurm.example.org", True),
        ("http://192.0.2.1:6820", True),
        ("http://[::1]:6820", False),
        ("http://localhost", False),
        ("https://slurm.example.org", False),
        ("unix:/run/restd", False),
    ],
)
def test_only_plain_http_to_another_machine_exposes_the_token(address, is_exposed):
    assert rest.is_unencrypted(address) is is_exposed


@pytest.mark.parametrize("personal", [True, False])
@pytest.mark.django_db
def test_doctor_says_what_is_lacking(load, tmp_path, personal):
    (tmp_path / "token").write_text(secret := jwt())
    (tmp_path / "token").chmod(0o644)
    gamma = load(PLAIN.replace("127.0.0.1", "slurm.example.org"))
    vars(gamma)["backend"] = backend_on(Replies.of("24.11"))
    found = list(clusters.check(gamma, personal=personal, interactive=False))
    said = "\n".join(finding.text for finding in found)
    for part in ("unencrypted", "read-only", "chmod o=", "token expires in", "to the user carol"):
        assert part in said
    assert secret not in said
    to_fix = ["private_data" in finding.text for finding in found if finding.level == "FIX"]
    assert to_fix == ([] if personal else [True])
