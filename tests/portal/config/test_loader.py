import re
import stat
from datetime import timedelta
from types import SimpleNamespace

import psutil
import pytest

from portal import config
from portal.config.notifications import Mail, Webhook
from queues.collector.history_settings import HistorySettings

CLEAN = '[clusters.beta]\nssh = "alice@login.beta"\ntimeout = "90s"\n'


@pytest.fixture
def load(tmp_path):
    def loading(content="", **environ):
        (tmp_path / "nodeglass.toml").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return config.load({"NODEGLASS_HOME": str(tmp_path), "PATH": str(tmp_path), **environ})

    return loading


@pytest.fixture
def install(tmp_path):
    return lambda *names: [(tmp_path / name).touch(0o755) for name in names]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        '[Clusters.beta]\n  SSH = " alice@login.beta "\nTimeout = "1m 30s"',
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[clusters.a]\nshh = "x"', "clusters.a.shh is not a setting here. Use one of: ssh"),
        ('[cluster.a]\nssh = "x"', "cluster is not a setting here. Did you mean clusters?"),
        ("[clusters.a]\nssh = alice@host", "Invalid value (at line 2, column 7)"),
        ("[clusters.a]\nssh = “alice@host”", "Invalid value (at line 2, column 7)"),
        ("[clusters.a]\n[clusters.a]", "twice (at line 2"),
        ("[clusters.a]\nssh = 5", "clusters.a.ssh must be text in quotes"),
        ('[clusters.a]\nssh = "-oProxyCommand=x"', "clusters.a.ssh is not an ssh destination"),
        ('[clusters.a]\nssh = "me@host:2222"', "ssh://user@host:port"),
        ('[clusters.a]\nslurm_conf = "/no/file"', "clusters.a.slurm_conf names /no/file"),
        (
            '[clusters.a]\nssh = "h"\nslurm_bin = "bin"',
            "clusters.a.slurm_bin is a path on the cluster",
        ),
        ('[clusters.a]\nssh_config = "/dev/null"', "has no use without a destination"),
        ("[clusters.a]\ntimeout = 30", "clusters.a.timeout needs a unit"),
        ('[clusters."a/b"]', "clusters.a/b needs another name"),
        ('[clusters]\nssh = "x"', "each starting like [clusters.alpha]"),
        ('mode = "shared"', "Use one of: personal, site"),
        ('redis_url = "localhost"', "redis_url must be a URL like redis://"),
        (b"# gr\xf6\xdfe", "line 1 is not UTF-8"),
        (CLEAN.encode("utf-16"), "Save the file as UTF-8"),
        pytest.param("#" * (1 << 21), "larger than 1 MiB", id="huge"),
        pytest.param("a" + ".a" * 100_000 + " = 1", "nested too deeply", id="dotted"),
        pytest.param("a = " + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a = " + "9" * 5000, "a number with thousands of digits", id="digits"),
        ("[site]\nmin_uid = 0x" + "f" * 16, "site.min_uid is too large a number"),
        ('[clusters.a.benchmarks]\nsetup = "\\u0000"', "benchmarks.setup holds a null character"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, tmp_path, content, message):
    with pytest.raises(config.ConfigError, match=re.escape(message)) as caught:
        load(content)
    assert str(caught.value).startswith(f"{tmp_path}/nodeglass.toml")


def test_an_error_does_not_repeat_a_password(load):
    with pytest.raises(config.ConfigError) as caught:
        load("redis_url = redis://:hunter2@host")
    assert "hunter2" not in str(caught.value)


def test_the_environment_adds_clusters_named_for_their_hosts(load):
    found = load(CLEAN, NODEGLASS_CLUSTERS=" a@one, b@one ,ssh://c@two:22,,alice@login.beta")
    assert list(found.clusters) == ["beta", "one", "b-one", "two"]


def test_destinations_on_one_host_keep_names_of_their_own_from_start_to_start(load):
    def name_of(destination, answers=True):
        (cluster,) = load(NODEGLASS_CLUSTERS=destination).clusters.values()
        if answers:
            cluster.keep_name()
        return cluster.name

    assert name_of("mistyped@one", answers=False) == "one"
    destinations = ["a@one", "ssh://a@one:2222", "b@one", "b-one"]
    names = ["one", "a-one-2222", "b-one", "b-one-2"]
    assert list(map(name_of, destinations)) == names
    assert list(map(name_of, destinations[::-1])) == names[::-1]


def test_slurm_on_the_path_is_used_when_nothing_is_declared(load, install):
    assert load().clusters == {}
    install("squeue", "scontrol")
    assert list(load().clusters) == ["local"]
    assert list(load(CLEAN).clusters) == ["beta"]


def test_a_sites_demo_runs_no_jobs(load):
    assert not load('mode = "Site"', NODEGLASS_DEMO="1").clusters["demo"].options["run_jobs"]


def test_the_broker_is_the_configured_redis_else_our_own_else_sqlite(load, install):
    assert load().broker.kind == "sqlite"
    install("redis-server")
    assert load().broker.kind == "redis-server"
    assert load('redis_url = "redis://cache/1"').broker.url == "redis://cache/1"


def test_a_secret_is_made_once_and_kept_private(load, tmp_path):
    assert load().home.secret("key") == load().home.secret("key") != load().home.secret("other")
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600


@pytest.mark.parametrize(("kind", "found"), [("nfs4", "nfs4"), ("lustre", "lustre"), ("xfs", None)])
def test_a_home_on_a_network_file_system_is_noticed(load, tmp_path, monkeypatch, kind, found):
    table = [
        ("/", "ext4"),
        (str(tmp_path.parent), "autofs"),
        (str(tmp_path.parent), kind),
        (f"{tmp_path}x", "nfs"),
    ]
    mounts = [SimpleNamespace(mountpoint=point, fstype=fstype) for point, fstype in table]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert load().home.network_file_system() == found


def test_a_person_keeps_their_own_history_and_a_site_everyones(load):
    assert load().history == HistorySettings(False, timedelta(days=400), timedelta(days=400), 256)
    assert load('mode = "site"').history.everyone


def test_history_is_read_as_people_write_it(load):
    found = load('[History]\nUsers = "All"\nbackfill = "0d"\nretention = "2 Years"').history
    assert found == HistorySettings(True, timedelta(), timedelta(days=730), 256)
    assert load('[history]\nretention = "1w"').history.backfill == timedelta(days=7)
    assert load('[history]\nrewind_size = "4 GB"').history.rewind_mib == 4096
    assert load('[history]\nrewind_size = "0"').history.rewind_mib == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('history = "30d"', "history must be a section"),
        ("[history]\nretention = 30", "history.retention needs a unit"),
        ('[history]\nretention = "6m"', "m means minutes"),
        ('[history]\nretention = "0d"', "at least 1h"),
        ('[history]\nretention = "999999999999y"', "at most 50y"),
        ('[history]\nbackfill = "2y"', "longer than the retention"),
        ('mode = "site"\n[history]\nusers = "mine"', "in site mode"),
    ],
)
def test_a_mistake_in_history_is_named(load, content, message):
    with pytest.raises(config.ConfigError, match=message):
        load(content)


SITE = 'mode = "site"\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[site]\nurl = "https://a.org"', "site has no use in personal mode"),
        ('[clusters.a]\nact_as = "sudo"', "act_as has no use in personal mode"),
        (SITE + '[site]\nurl = "http://a.org"', "unencrypted"),
        (SITE + '[site]\nurl = "https://a.org"', "trusted_proxies must name your reverse proxy"),
        (SITE + '[site]\ntrusted_proxies = "0.0.0.0/0"', "would trust everyone"),
        (SITE + '[site]\ntrusted_proxies = ["proxy"]', "addresses or networks"),
        (SITE + '[site]\nprivate_data = ["job"]', "holds job"),
        (SITE + "[site]\nmin_uid = 0", "from 1 up"),
        (SITE + '[logins.a]\ntype = "saml"', "Use one of: local, header, oidc, ldap"),
        (SITE + '[logins.a]\ntype = "oidc"', "logins.a.issuer is needed"),
        (SITE + '[logins.a]\ntype = "header"\nheader = "X-User"', "must name your reverse proxy"),
        (SITE + '[logins.a]\ntype = "header"\nheader = "REMOTE_USER"', "drops such headers"),
        (SITE + '[clusters.a]\nact_as = "ssh"', "needs a host"),
        (SITE + '[clusters.a.unix_users]\ncampus = "{user}"', "names no way to log in"),
        (SITE + '[clusters.a.unix_users]\nlocal = "bob"', "must hold {user} once"),
    ],
)
def test_a_mistake_in_a_sites_settings_is_named(load, content, message):
    with pytest.raises(config.ConfigError, match=re.escape(message)):
        load(content)


PROXIED = SITE + '[site]\ntrusted_proxies = "127.0.0.1"\n'
MAIL = '[notifications]\nsmtp = "{}"\nsender = "{}"\n'
LOGIN, HOOK = 'password_file = "secret"', "[notifications.webhooks.chat]\n"


@pytest.mark.parametrize(
    ("url", "origin", "prefix"),
    [
        ("https://a.org/", "https://a.org", ""),
        ("HTTPS://A.org:8443/hpc/Node-glass/", "https://a.org:8443", "/hpc/Node-glass"),
    ],
)
def test_a_sites_url_may_have_a_path(load, url, origin, prefix):
    site = load(f'{PROXIED}url = "{url}"').site
    assert (site.origin, site.prefix) == (origin, prefix)


def test_channels_are_read_with_their_secrets_from_files(load, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfpw\r\n")
    (tmp_path / "hook").write_text(f"{(url := 'https://chat.a.org/h00k')}\n")
    mail = MAIL.format("smtp+starttls://me%40a.org@mail.a.org", sender := "Zoë H. <hpc@a.org>")
    found = load(f'{mail}{LOGIN}\n{HOOK}url_file = "hook"\nadmins_only = true')
    assert found.channels.mail == Mail("smtp+starttls", "mail.a.org", 587, sender, "me@a.org", "pw")
    assert found.channels.webhooks == {"chat": Webhook("chat", url, is_for_admins=True)}
    assert {"pw", url} <= found.secrets


def test_channels_json_logs_and_names_in_metrics_are_off_until_asked_for(load):
    plain, asked = load(), load('log_format = "JSON"\n[metrics]\nuser-names = true')
    assert not any((plain.channels, plain.logs_json, plain.names_users_in_metrics))
    assert (asked.logs_json, asked.names_users_in_metrics) == (True, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('log_format = "xml"', "Use one of: plain, json"),
        ('[metrics]\nuser_names = "yes"', "metrics.user_names must be true or false"),
        ("[metrics]\nusernames = true", "Did you mean user_names?"),
        (PROXIED + 'url = "https://a.org/a b"', "site.url may have only letters"),
        (PROXIED + 'url = "https://a.org/a/../b"', "site.url may have only letters"),
        (PROXIED + 'url = "https://a.org/a?b"', "site.url must end after"),
        ('[notifications]\nsender = "a@a.org"', "sender has no use without a server"),
        ('[notifications]\nsmtp = "smtp://a.org"', "sender must be the one address"),
        (MAIL.format("smtp://a.org", "a@a.org, b@a.org"), "sender must be the one address"),
        (MAIL.format("smtp://a.org", "HPC: ops <a@a.org>"), "sender must be the one address"),
        (MAIL.format("a.org:25", "a@a.org"), "smtp must be a URL"),
        (MAIL.format("smtp://a..org", "a@a.org"), "smtp must be a URL"),
        (MAIL.format("smtps://me:hunter2@a.org", "a@a.org"), "smtp holds a password"),
        (MAIL.format("smtps://me@a.org", "a@a.org"), "password_file goes with a user"),
        (MAIL.format("smtp://me@a.org", "a@a.org") + LOGIN, "the password unencrypted"),
        (MAIL.format("smtps://zoë@a.org", "a@a.org") + LOGIN, "only ASCII"),
        (HOOK, "chat.url or else url_file is needed"),
        (HOOK + 'url_file = "secret"', "chat.url_file must give a URL"),
        (HOOK + 'url = "https://a..org/hunter2"', "chat.url must give a URL"),
        (HOOK + 'url = "http://a.org/hunter2"', "would send messages unencrypted"),
    ],
)
def test_a_mistake_in_fitting_into_a_site_is_named_without_its_secret(
    load, tmp_path, content, message
):
    (tmp_path / "secret").write_text("hunter2")
    with pytest.raises(config.ConfigError, match=re.escape(message)) as caught:
        load(content)
    assert "hunter2" not in str(caught.value)


def test_a_site_passes_djangos_deployment_checks(instance):
    instance.configure(SITE + '[site]\nurl = "https://a.org"\ntrusted_proxies = ["127.0.0.1"]')
    assert "no issues (0 silenced)" in instance.output("check", "--deploy")


def test_a_templates_software_adds_to_its_clusters(load):
    text = (
        '[clusters.a.benchmarks]\nmodules = "gcc cuda"\nmpi = "pmix"\nenv = {A = 1}\n'
        '[clusters.a.benchmarks.templates.hpl]\nmodules = ["mkl"]\nprograms.xhpl = "/opt/xhpl"\n'
    )
    software = load(text).software["a"]
    own = software["hpl"]
    assert (own.modules, own.mpi, own.env) == (("gcc", "cuda", "mkl"), "pmix", {"A": "1"})
    assert (own.program("xhpl"), software[""].program("xhpl")) == ("/opt/xhpl", "xhpl")
