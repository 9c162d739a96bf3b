"""A fake `scontrol`, for releases of Slurm that cannot be installed: `scontrol.py DIR ARGS...`.

It has only nodes, which a test powers up and down. Before 25.11.6, it stores a list of
instance ids whole on every node.
"""

import contextlib
import fcntl
import json
import shlex
import sys
from pathlib import Path

OFF = "IDLE+CLOUD+POWERED_DOWN"
POWERING_UP = "ALLOCATED+CLOUD+NOT_RESPONDING+POWERING_UP"


@contextlib.contextmanager
def opened(directory):
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        slurm = json.loads((directory / "slurm.json").read_text())
        yield slurm
        (directory / "draft").write_text(json.dumps(slurm))
        (directory / "draft").replace(directory / "slurm.json")


class Scontrol:
    def __init__(self, directory, version, nodes):
        self.dir = directory
        self.program = directory / "scontrol"
        directory.mkdir()
        blank = {name: {"state": OFF, "nodeaddr": name} for name in nodes}
        slurm = {"version": version, "nodes": blank, "calls": []}
        (directory / "slurm.json").write_text(json.dumps(slurm))
        command = shlex.join([sys.executable, __file__, str(directory)])
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)

    def set(self, nodes, **fields):
        with opened(self.dir) as slurm:
            for name in nodes:
                slurm["nodes"][name] |= fields

    def nodes(self):
        with opened(self.dir) as slurm:
            return slurm["nodes"]

    def updates(self):
        """For each run that changed something, its commands."""
        with opened(self.dir) as slurm:
            return [call for call in slurm["calls"] if call[0][0] == "update"]


def update(slurm, words):
    fields = dict(word.split("=", 1) for word in words)
    names = fields.pop("nodename").split(",")
    splits_ids = tuple(map(int, slurm["version"].split("."))) >= (25, 11, 6)
    for key, value in fields.items():
        is_list = key in ("nodeaddr", "nodehostname") or (key == "instanceid" and splits_ids)
        values = value.split(",") if is_list else [value] * len(names)
        for name, each in zip(names, values, strict=True):
            node = slurm["nodes"][name]
            if key == "state":
                each = {"down": "DOWN+" + node["state"].partition("+")[2]}.get(each, OFF)
            node[key] = each


def show(slurm):
    for name, node in slurm["nodes"].items():
        print(f"NodeName={name} CoresPerSocket=1\n   NodeAddr={node['nodeaddr']} Version=(null)")
        print(f"   State={node['state']} ThreadsPerCore=1 Weight=1")
        if node["state"].startswith("DOWN"):
            print(f"   Reason={node['reason']} [root@2026-01-01T00:00:00]")
        print(f"   InstanceId={node.get('instanceid') or '(null)'} InstanceType=(null)\n")


def main(directory, *args):
    commands = [list(args)] if args else [shlex.split(line) for line in sys.stdin]
    with opened(Path(directory)) as slurm:
        slurm["calls"].append(commands)
        for verb, *words in commands:
            if verb == "update":
                update(slurm, words)
            elif verb == "--version":
                print("slurm", slurm["version"])
            elif words == ["config"]:
                print("SuspendExcNodes         = (null)")
            else:
                assert [verb, *words] == ["--all", "show", "nodes"]
                show(slurm)


if __name__ == "__main__":
    main(*sys.argv[1:])
