"""Several machines: which parts each runs, and which workers hear of a cluster."""

import contextlib

import pytest
from django.core.management import CommandError

from portal import config
from portal.up import children, locks, roles

SHARED = 'database_url = "postgresql:///nodeglass"\nredis_url = "{}"\n'
CLUSTERS = """
[clusters.alpha]
[clusters.beta]
ssh = "beta"
ssh_config = "/only/in/the/east"
workers = "east"
"""


@pytest.fixture
def load(tmp_path):
    def loading(text=None, redis="redis+socket:///nowhere"):
        (tmp_path / "nodeglass.toml").write_text(text or SHARED.format(redis) + CLUSTERS)
        return config.load(
            dict.fromkeys(("NODEGLASS_HOME", "NODEGLASS_RUNTIME_DIR"), str(tmp_path))
        )

    return loading


@pytest.mark.parametrize(
    ("only", "parts"),
    [
        ([], ["--queues=collect", "--queues=actions", "beat"]),
        (["web"], []),
        (["scheduler", "workers:east"], ["--queues=collect.east", "--queues=actions.east", "beat"]),
    ],
)
def test_a_machine_runs_the_parts_that_it_is_given(load, only, parts):
    here = roles.chosen(instance := load(), only)
    words = [word for one in children.for_roles(instance, here, None, 1) for word in one.command]
    assert [word for word in words if word.startswith(("--queues", "beat"))] == parts
    assert here.web == (only in ([], ["web"]))


def test_an_unknown_role_is_answered_with_those_that_there_are(load):
    with pytest.raises(CommandError, match="Choose from: web, scheduler, workers, workers:east"):
        roles.chosen(load(), ["workers:west"])


def test_parts_need_a_database_and_a_broker_to_share(load):
    with pytest.raises(CommandError, match="Set database_url and redis_url"):
        roles.chosen(load("[clusters.alpha]"), ["web"])
    with pytest.raises(config.ConfigError, match=r"beta\.workers needs .* redis_url"):
        load(CLUSTERS)


def test_a_name_that_would_be_two_queues_is_refused(load):
    with pytest.raises(config.ConfigError, match="workers must be a name"):
        load(CLUSTERS.replace('"east"', '"east,west"'))


def test_parts_share_a_home_and_the_last_one_clears_up(load):
    home = load().home
    with locks.home(home, alone=False):
        with locks.home(home, alone=False), pytest.raises(CommandError, match="already running"):
            contextlib.ExitStack().enter_context(locks.home(home, alone=True))
        assert home.runtime_dir.exists()
    assert not home.runtime_dir.exists()


def test_homes_with_the_same_secrets_have_the_same_fingerprint(tmp_path):
    one, two = (config.load({"NODEGLASS_HOME": str(tmp_path / name)}).home for name in "ab")
    assert one.fingerprint("secret-key") != two.fingerprint("secret-key")
    (two.path / "secret-key").write_text(one.secret("secret-key"))
    assert one.fingerprint("secret-key") == two.fingerprint("secret-key")


def test_doctor_leaves_a_cluster_to_the_machine_of_its_workers(add_cluster, slurm, command):
    add_cluster("beta", slurm, workers="east")
    assert "nodeglass doctor --only workers:east" in command("doctor")
    assert not slurm.calls
