"""The stored values that a migration changes or drops on purpose. All others must survive it.

Each table has the columns, or "*" for its rows, with the reason.
"""

REWRITTEN = {
    # These three follow from the runs. The tests check that the baselines still hold.
    "launcher_run": {"setting": "It is a digest of whatever tells points apart."},
    "launcher_baseline": {"*": "There is one for each setting of the pinned sweep."},
    "launcher_sweep": {"regressions": "They are counted again when the settings change."},
    "queues_cluster": dict.fromkeys(
        ("revision", "live_revision"), "They were random, and now only grow."
    ),
    "queues_job": dict.fromkeys(
        ("array_job_id", "family", "task_count"), "An array is reunited, and each task counts once."
    )
    | dict.fromkeys(("digest", "is_booked"), "They say what the collector has yet to write."),
    "queues_ledgerline": {"*": "It is summed again from the jobs."},
}


def may_be_deleted(table, row, stored):
    """The tokens of a disabled login are revoked, so that enabling it does not revive them."""
    return table == "portal_token" and not stored["portal_user"][row["owner_id"]]["is_active"]
