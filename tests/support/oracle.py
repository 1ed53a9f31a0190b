"""Slurm's own --json as a second opinion. It shares no code with the product."""

import json
import re
from datetime import datetime


def _load(lab, *command):
    return json.loads(lab.run(*command), strict=False)


def _number(value):
    return value["number"] if isinstance(value, dict) else value


def _gpu_indices(text):
    found = []
    for ranges in re.findall(r"(?:^|,)gpu[^,]*?\(IDX:([\d,-]+)\)", text or ""):
        for part in ranges.split(","):
            low, _, high = part.partition("-")
            found += range(int(low), int(high or low) + 1)
    return sorted(found)


def _node(node):
    states = node["state"]
    if isinstance(states, str):
        states = [states.upper(), *node["state_flags"]]
    models = re.findall(r"(?:^|,)gpu:([^:]+):(\d+)", node["gres"])
    return {
        "states": sorted(states),
        "cpus": node["cpus"],
        "cpus_allocated": node["alloc_cpus"],
        "memory_mib": node["real_memory"],
        "memory_allocated_mib": node["alloc_memory"],
        "reason": node["reason"] or None,
        "partitions": sorted(node["partitions"]),
        "gpu_types": [model for model, count in models for _ in range(int(count))],
        "busy_gpus": _gpu_indices(node["gres_used"]),
    }


def _placements(job):
    resources = job["job_resources"]
    if "allocated_nodes" in resources:  # 22.05 lists cores, of two threads each in the lab
        nodes = [
            (
                node["nodename"],
                2 * sum(len(socket["cores"]) for socket in node["sockets"].values()),
                node["memory_allocated"],
            )
            for node in resources["allocated_nodes"]
        ]
    else:
        nodes = [
            (node["name"], node["cpus"]["count"], node["memory"]["allocated"])
            for node in resources["nodes"]["allocation"]
        ]
    details = job["gres_detail"] or [""] * len(nodes)
    return [[*node, _gpu_indices(detail)] for node, detail in zip(nodes, details, strict=True)]


def _job(job):
    states = job["job_state"]
    state = states if isinstance(states, str) else states[0]
    state = "CONFIGURING" if "CONFIGURING" in states else state  # as Slurm's text has it
    holding = state in ("RUNNING", "CONFIGURING", "SUSPENDED")
    return {
        "name": job["name"],
        "user": job["user_name"],
        "account": job["account"],
        "partitions": sorted(job["partition"].split(",")),
        "qos": job["qos"],
        "state": state,
        "nice": job["nice"] or 0,
        "submitted": _number(job["submit_time"]),
        "time_limit_min": _number(job["time_limit"]),
        "array_job_id": _number(job["array_job_id"]) or None,
        "het_job_id": _number(job["het_job_id"]) or None,
        "placements": _placements(job) if holding else [],
    }


def slurms_view(lab):
    old = lab.version == "22.05"
    nodes = _load(lab, *(("sinfo", "--json") if old else ("scontrol", "--json", "show", "nodes")))
    jobs = _load(lab, "squeue", "--json", "--all", "--states=all")
    return {
        "nodes": {node["name"]: _node(node) for node in nodes["nodes"]},
        "jobs": {str(job["job_id"]): _job(job) for job in jobs["jobs"]},
    }


def our_view(nodes, jobs):
    """The same, from `nodeglass show --json`."""
    plain = ("cpus", "cpus_allocated", "memory_mib", "memory_allocated_mib", "reason")
    copied = ("name", "user", "account", "qos", "state", "nice", "array_job_id", "het_job_id")
    return {
        "nodes": {
            node["name"]: {
                **{key: node[key] for key in plain},
                "states": sorted(node["state"].split("+")),
                "partitions": sorted(node["partitions"]),
                "gpu_types": [gpu["type"] for gpu in node["gpus"]],
                "busy_gpus": [
                    gpu["index"]
                    for gpu in node["gpus"]
                    if gpu["status"] in ("allocated", "suspended")
                ],
            }
            for node in nodes
        },
        "jobs": {
            str(job["job_id"]): {
                **{key: job[key] for key in copied},
                "partitions": sorted(job["partitions"]),
                "submitted": int(datetime.fromisoformat(job["submitted_at"]).timestamp()),
                "time_limit_min": job["time_limit_s"] // 60,
                "placements": [
                    [one["node"], one["cpus"], one["memory_mib"], one["gpu_indices"]]
                    for one in job["placements"]
                ],
            }
            for job in jobs
        },
    }


def assert_agreement(nodes, jobs, slurms):
    ours = our_view(nodes, jobs)
    assert ours["nodes"] == slurms["nodes"]
    assert ours["jobs"] == slurms["jobs"]
    holders = {
        (node, index): int(job_id)
        for job_id, job in slurms["jobs"].items()
        for node, _, _, indices in job["placements"]
        for index in indices
    }
    assert len(holders) >= 10
    assert holders == {
        (node["name"], gpu["index"]): gpu["job_id"]
        for node in nodes
        for gpu in node["gpus"]
        if gpu["job_id"]
    }
