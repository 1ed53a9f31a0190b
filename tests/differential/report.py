"""Adds up the counts of any number of runs, as tables in Markdown."""

import json
from collections import Counter, defaultdict

_HEADINGS = (
    *("Requests", "Now / later / never / refused", "“Fits now” right", "Starts named"),
    *(
        "False “Cannot”",
        "Called refused, accepted",
        "Given a time, never starts",
        "Unknown",
        "Of those, said to wait",
        "500s",
    ),
    *("False “Cannot start”", "Started once freed"),
)


def runs_in(folders):
    paths = (path for folder in folders for path in sorted(folder.rglob("counts.json")))
    return [json.loads(path.read_text()) for path in paths]


def total(runs):
    return sum((Counter(run["counts"]) for run in runs), Counter())


def table(runs):
    groups = defaultdict(list)
    for key in ("profile", "version"):
        for run in sorted(runs, key=lambda run: run[key]):
            groups[run[key]].append(run)
    for run in sorted(runs, key=lambda run: run["private"]):
        groups["`PrivateData=jobs`" if run["private"] else "Jobs not private"].append(run)
    rows = [[name, *_cells(total(some))] for name, some in (groups | {"All": runs}).items()]
    lines = (f"| {' | '.join(row)} |" for row in [["", *_HEADINGS], *rows])
    return "\n".join([next(lines), "|---" * (len(_HEADINGS) + 1) + "|", *lines])


def _cells(counts):
    barred = sum(counts[f"said {word}"] for word in ("never", "nowhere", "invalid"))
    return [
        f"{counts['requests']:,}",
        " / ".join(str(counts[f"was {word}"]) for word in ("now", "later", "never", "refused")),
        _share(counts["now and now"], counts["said now"]),
        _share(counts["now and now"], counts["was now"]),
        f"{counts['barred, starts']} of {barred}",
        str(counts["false refusal"]),
        f"{counts['missed never']} of {counts['said later']}",
        _share(counts["said unknown"], counts["requests"]),
        str(counts["unknown, waits"]),
        f"{counts['500']} of {counts['pages']:,}",
        f"{counts['false cannot start']} of {counts['cannot start']}",
        _share(counts["freed"] - counts["wrong why"], counts["freed"]),
    ]


def _share(part, whole):
    return f"{part} of {whole}" + (f" ({part / whole:.1%})" if whole else "")
