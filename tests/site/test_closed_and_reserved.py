"""Fit tells of a closed partition or a hidden reservation no more than Slurm would."""


def _fit(browser, line):
    return browser.get("/api/v1/fit", {"sbatch": line}).json()["items"]


def test_fit_says_why_a_partition_is_closed_only_if_sinfo_lists_it(slurm, as_):
    slurm.add_partition("owners", allow_accounts=("physics",), hidden=False)
    slurm.add_partition("staff", allow_groups=("staff",), hidden=False)
    slurm.add_partition("secret", allow_accounts=("physics",), hidden=True)
    slurm.add_node("n1", partitions=("main", "owners", "staff", "secret"))
    bob = as_("bob")
    (option,) = _fit(bob, "-p owners")
    assert (
        option["explanation"]
        == "Partition owners is closed to this user: only for the account physics."
    )
    assert _fit(bob, "-p staff") == _fit(bob, "-p secret") == []


def test_hidden_maintenance_is_not_named_and_no_start_is_promised_across_it(
    slurm, as_, make_private
):
    make_private("reservations")
    slurm.add_node("n1")
    slurm.add_reservation("upgrade", "n1", starts_in_h=7, flags=("MAINT",), users=("root",))
    bob = as_("bob")
    assert _fit(bob, "-t 6:00:00")[0]["fits_now"]
    (option,) = _fit(bob, "-t 8:00:00")
    assert option["verdict"] == "unknown"
    assert option["explanation"].startswith("A reservation or maintenance that you cannot see")
    assert "upgrade" not in str(option)
