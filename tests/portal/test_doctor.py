from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from django.core.management import CommandError

from portal import config
from portal.doctor import clusters, installation
from queues.scheduler.backend import BackendError
from queues.scheduler.records import SwitchRecord
from tests.support.postgres import Postgres


@pytest.fixture
def findings(cluster):
    def find(personal=True):
        found = clusters.check(cluster.settings, personal=personal, interactive=False)
        return "\n".join(f"{finding.level} {finding.text}" for finding in found)

    return find


def test_a_healthy_instance_has_nothing_to_fix(cluster, command):
    assert command("doctor").endswith("Nothing to fix.\n")


def test_an_unreachable_cluster_fails_it(cluster, slurm, command):
    slurm.go_down()
    with pytest.raises(CommandError, match="1 thing to fix"):
        command("doctor")


def test_private_data_says_what_a_sites_collector_needs(slurm, findings):
    slurm.about = replace(slurm.about, private_data=("jobs",))
    assert "sacctmgr modify user ines set AdminLevel=Operator" in findings(personal=False)
    assert "shown as others'" in findings()
    slurm.operators.add("ines")
    assert "FIX" not in findings(personal=False)


def test_an_optional_source_is_named_only_if_it_has_records_or_fails(slurm, findings):
    assert "witches" not in findings()
    slurm.all_switches = [SwitchRecord(name="leaf", nodelist="n1")]
    assert "ok Switches: 1" in findings()
    slurm.failures["switches"] = BackendError("It made no sense.")
    assert "FIX Its switches cannot be read: It made no sense." in findings()


def test_a_user_without_an_account_is_told(slurm, findings):
    slurm.associations.clear()
    assert "ines has no Slurm account" in findings()


def test_a_clock_that_differs_is_named(slurm, findings):
    assert "clock" not in findings()
    slurm.clock_ahead = -timedelta(hours=2)
    assert "Its clock is 2 h behind this machine's" in findings()


def test_a_readable_secret_and_a_dead_redis_are_named_with_their_fixes(instance):
    instance.configure(f'redis_url = "redis+socket://{instance.home}/none.sock"').command("doctor")
    (instance.home / "secret-key").chmod(0o644)
    done = instance.command("doctor")
    assert done.returncode == 1
    assert f"chmod 600 {instance.home}/secret-key" in done.stdout
    assert "correct redis_url" in done.stdout


def test_a_database_that_is_not_in_utf8_is_named(instance):
    with Postgres() as url:
        with psycopg.connect(url, autocommit=True) as server:
            server.execute("CREATE DATABASE bare ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
        instance.env["NODEGLASS_DATABASE_URL"] = url.removesuffix("postgres") + "bare"
        assert "The database is in SQL_ASCII" in instance.command("doctor").stdout


@pytest.mark.parametrize("name", ["doctor", "collect", "up"])
def test_a_mistake_in_the_configuration_is_a_message_not_a_traceback(instance, name):
    done = instance.configure('mod = "site"').command(name)
    assert done.returncode == 1
    assert (
        done.stderr
        == f"{instance.home}/nodeglass.toml: mod is not a setting here. Did you mean mode?\n"
    )


def test_a_template_that_cannot_work_is_named(tmp_path):
    (folder := tmp_path / "templates" / "mine").mkdir(parents=True)
    (folder / "template.toml").write_text('title = "T"\nsummary = ""')
    (folder / "job.sh.j2").write_text("if true")
    (tmp_path / "nodeglass.toml").write_text('[clusters.a.benchmarks.templates.hlp]\nmpi = "pmix"')
    found = installation.templates(config.load({"NODEGLASS_HOME": str(tmp_path)}))
    broken, misnamed = (finding.text for finding in found if finding.level == "FIX")
    assert f"{folder}: bash cannot read" in broken
    assert "settings for hlp" in misnamed


def test_a_refusal_is_a_plain_sentence(instance):
    done = instance.command("results", "-", "--template", "nosuch")
    assert (done.returncode, done.stderr[:20]) == (1, "There is no template")
