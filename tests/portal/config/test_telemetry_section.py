import pytest

from portal import config
from portal.config.tables import ConfigError

PLAIN = 'prometheus = "http://metrics:9090"\n'


@pytest.fixture
def load(tmp_path):
    def loading(keys):
        (tmp_path / "token").write_text("x")
        (tmp_path / "nodeglass.toml").write_text(f"[clusters.gamma.telemetry]\n{keys}")
        return config.load({"NODEGLASS_HOME": str(tmp_path)}).clusters["gamma"].telemetry

    return loading


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("HTTP://metrics:9090/", "http://metrics:9090"),
        ("http://metrics:9090/graph?g0.expr=up", "http://metrics:9090"),
        ("https://example.org/prometheus/api/v1/query", "https://example.org/prometheus"),
    ],
)
def test_an_address_is_enough_and_is_read_as_people_copy_it(load, typed, meant):
    found = load(f'Prometheus = "{typed}"')
    assert (found.options, found.source is None) == ({"address": meant}, False)


def test_slurm_alone_has_settings_too(load):
    found = load('sstat = false\nnotify-after = "5 min"')
    assert (found.source, found.sstat, found.idle_after_s, found.notify_after_s) == (
        None,
        False,
        300,
        300,
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('prometheus = "metrics:9090"', "is not an address"),
        ('prometheus = "http://me:pw@metrics"', "may hold no user or password"),
        ('promethues = "http://metrics"', "Did you mean prometheus?"),
        ('gpu_order = "pci"', "has no use without Prometheus"),
        (PLAIN + 'gpu_order = "nvml"', "Use one of: pci, minor"),
        (PLAIN + 'token_file = "none"', "does not exist"),
        (PLAIN + 'ca_file = "token"', "has no use without https"),
        (PLAIN + 'user = "me"', "needs a password"),
        (PLAIN + 'labels = { "a-b" = "x" }', "is not the name of a label"),
        (PLAIN + 'queries.gpu_util = "x"', "is not a setting here"),
        (PLAIN + 'queries.gpu_power_w = "x"', "need gpu_percent too"),
        ('idle_after = "2h"\nnotify_after = "1h"', "is shorter than idle_after"),
        ("idle_after = 15", "needs a unit"),
    ],
)
def test_a_mistake_is_named(load, keys, said):
    with pytest.raises(ConfigError, match=r"clusters\.gamma\.telemetry\.") as raised:
        load(keys)
    assert said in str(raised.value)
