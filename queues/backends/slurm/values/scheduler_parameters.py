"""This module reads SchedulerParameters. Slurm replaces a value out of range by its default."""

import re

from queues.scheduler.settings import BackfillRecord

_MOST_JOBS = 1_000_000
# For each field: the name of its parameter, the least and the most that it may be, and its unit.
_NUMBERS = {
    "interval_s": ("bf_interval", 1, 10_800, 1),
    "window_s": ("bf_window", 1, 30 * 1440, 60),
    "resolution_s": ("bf_resolution", 1, 3600, 1),
    "window_linear_s": ("bf_window_linear", 1, 2**31, 1),
    "max_job_test": ("bf_max_job_test", 1, _MOST_JOBS, 1),
    "max_job_user": ("bf_max_job_user", 1, _MOST_JOBS, 1),
    "max_job_user_part": ("bf_max_job_user_part", 1, _MOST_JOBS, 1),
    "max_job_part": ("bf_max_job_part", 1, _MOST_JOBS, 1),
    "max_job_assoc": ("bf_max_job_assoc", 1, _MOST_JOBS, 1),
    "max_job_array_resv": ("bf_max_job_array_resv", 0, 1000, 1),
    "job_part_count_reserve": ("bf_job_part_count_reserve", 1, 100_000, 1),
    "min_age_reserve_s": ("bf_min_age_reserve", 1, 30 * 86_400, 1),
    "min_prio_reserve": ("bf_min_prio_reserve", 1, 2**32, 1),
}


def backfill(text: str, version: str) -> BackfillRecord:
    text, numbers = text.lower(), {}
    for field, (name, least, most, unit) in _NUMBERS.items():
        found = re.search(rf"{name}=(\d{{1,12}})", text)
        if found and least <= int(found[1]) <= most:
            numbers[field] = int(found[1]) * unit
    if "max_job_assoc" in numbers:
        numbers.pop("max_job_user", None)
    return BackfillRecord(
        **numbers,
        one_resv_per_job="bf_one_resv_per_job" in text,
        busy_nodes="bf_busy_nodes" in text,
        searches_from_start=version >= "24.11",
    )
