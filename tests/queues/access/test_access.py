from dataclasses import replace

import pytest

from queues.access.identities import Identity
from queues.access.permissions import Access, AccountChoice


@pytest.fixture
def access(cluster, collect):
    def make():
        collect()
        return Access(cluster, Identity("ines", ("staff",)))

    return make


@pytest.mark.parametrize(
    ("rules", "barrier"),
    [
        ({}, ""),
        ({"allow_groups": ("staff", "x")}, ""),
        ({"allow_groups": ("wheel",)}, "only for the group wheel"),
        ({"allow_accounts": ("bio",)}, "only for the account bio"),
        ({"allow_accounts": ("root",)}, ""),
        ({"deny_accounts": ("ml",)}, "it allows none of your accounts"),
        ({"allow_accounts": ("ml",), "deny_accounts": ("ml",)}, ""),
        ({"allow_qos": ("high",)}, "it allows none of your QOS"),
        ({"deny_qos": ("normal",)}, "it allows none of your QOS"),
        ({"root_only": True}, "only for root"),
    ],
)
def test_a_partition_needs_all_of_its_rules_passed(slurm, access, rules, barrier):
    slurm.add_partition("main", **rules)
    made = access()
    assert made.why_denied(made.partitions[0]) == barrier


def test_before_23_02_a_list_of_accounts_covers_none_below_them(slurm, access):
    slurm.about = replace(slurm.about, access_is_inherited=False)
    slurm.add_partition("main", allow_accounts=("root",))
    assert access().open_partitions == []


def test_an_association_for_one_partition_wins_there_and_counts_nowhere_else(slurm, access):
    slurm.add_partition("special")
    slurm.add_association("ml", partition="special", qos=("high", "low"), default_qos="low")
    slurm.add_association("vision", partition="special")
    made = access()
    main, special = made.partitions
    assert made.account_choices(main) == [AccountChoice("ml", ("normal",))]
    assert made.account_choices(special) == [
        AccountChoice("ml", ("low", "high")),
        AccountChoice("vision", ("normal",)),
    ]


@pytest.mark.parametrize(("enforces", "is_open"), [(("associations",), False), ((), True)])
def test_a_user_without_an_account_is_barred_only_where_that_is_enforced(
    slurm, access, enforces, is_open
):
    slurm.associations.clear()
    slurm.about = replace(slurm.about, enforces=enforces)
    assert bool(access().open_partitions) == is_open


@pytest.mark.parametrize(
    ("lists", "allowed"),
    [
        ({"users": ("ines",)}, True),
        ({"users": ("bob",)}, False),
        ({"users": ("-bob",)}, True),
        ({"users": ("-ines",)}, False),
        ({"accounts": ("ml",)}, True),
        ({"groups": ("staff",)}, True),
        ({"groups": ("wheel",)}, False),
        ({"users": ("ines",), "accounts": ("bio",)}, False),
    ],
)
def test_a_reservation_needs_every_list_matched(cluster, slurm, access, lists, allowed):
    slurm.add_reservation("r", "n1", **lists)
    assert access().may_use(cluster.reservations.get()) == allowed
