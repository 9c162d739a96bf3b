"""Allocation queues at a pace that a test can wait for."""

import json
import os

FAST = {
    "HQ_AUTOALLOC_SCHEDULE_TICK_INTERVAL_MS": "100",
    "HQ_AUTOALLOC_MAX_SCHEDULE_DELAY_MS": "600",
    "TOWLINE_AUTOALLOC_MANAGER_LAG_MS": "2000",
}


def add_queue(cluster, manager, *flags, **options):
    """Flags that the caller does not give get values that suit most tests."""
    usual = {"--time-limit": "10m", "--cpus": "2", "--idle-timeout": "2s"}
    given = {flag.partition("=")[0] for flag in flags}
    others = [f"{name}={value}" for name, value in usual.items() if name not in given]
    return cluster.run("alloc", "add", manager, "--no-dry-run", *others, *flags, **options)


def queue(cluster, id=1):
    (found,) = (each for each in cluster.json("alloc", "list") if each["id"] == id)
    return found


def statuses(cluster, id=1):
    return [each["status"] for each in cluster.json("alloc", "info", id)]


def events(cluster):
    cluster.run("journal", "flush")
    lines = cluster.run("journal", "export", cluster.journal()).stdout.splitlines()
    return [json.loads(line)["event"] for line in lines]


def install(cluster, **scripts):
    """Puts shell scripts first on the PATH. In them, `real "$@"` runs what they stand before."""
    directory = cluster.base / "bin"
    if not directory.exists():
        directory.mkdir()
        cluster.env["PATH"] = f"{directory}:{cluster.env['PATH']}"
    rest = cluster.env["PATH"].removeprefix(f"{directory}:")
    for name, script in scripts.items():
        draft = directory / "draft"
        draft.write_text(
            f'#!/bin/sh\nreal() {{ PATH="{rest}" {name} "$@"; }}\n'
            f'work="{cluster.work}"\necho {name} "$@" >>"$work/calls"\n{script}\n'
        )
        draft.chmod(0o755)
        os.replace(draft, directory / name)
