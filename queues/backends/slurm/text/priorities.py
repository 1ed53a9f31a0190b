"""This module parses `sprio`, and the fair share in `sshare`."""

from dataclasses import replace

from queues.backends.slurm.text import formats
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import PRIORITY_FACTORS, AssociationRecord, PriorityRecord

# The factors come in the order of PRIORITY_FACTORS. The partition is last, since it is free text.
COMMAND = ("sprio", "--local", "--noheader", "--format=%i|%Y|%F|%A|%Q|%P|%J|%B|%S|%N|%T|%r")
_SHARE_COLUMNS = ("Account", "User", "Partition", "FairShare")
SHARES_COMMAND = (
    *("sshare", "--all", "--partition", "--noheader", "--parsable"),
    f"--format={','.join(_SHARE_COLUMNS)}",
)


def parse(text: str) -> ReadResult[PriorityRecord]:
    return read_each(text.splitlines(), _priority, lambda line: line.partition("|")[0])


def _priority(line: str) -> PriorityRecord:
    job_id, total, *factors, nice, tres, partition = line.split("|", len(PRIORITY_FACTORS) + 2)
    by_resource = sum(int(one.rpartition("=")[2]) for one in tres.split(",") if one)
    return PriorityRecord(
        int(job_id), partition, int(total), (*map(int, factors), -int(nice), by_resource)
    )


def with_exact_shares(
    reading: ReadResult[AssociationRecord], text: str
) -> ReadResult[AssociationRecord]:
    """scontrol prints only two decimals of a fair share, which can be thousands of points."""
    exact = {
        (row["Account"].strip(), row["User"], row["Partition"]): float(row["FairShare"])
        for row in formats.rows(text, "|", _SHARE_COLUMNS)
        if row["FairShare"].startswith(("0.", "1.000"))
    }

    def refined(one: AssociationRecord) -> AssociationRecord:
        """If the two differ by more than rounding, the share has changed between the commands."""
        share = exact.get((one.account, one.user, one.partition))
        if share is None or one.fair_share is None or abs(share - one.fair_share) > 0.006:
            return one
        return replace(one, fair_share=share)

    return replace(reading, records=list(map(refined, reading.records)))
