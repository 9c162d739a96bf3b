"""A real Slurm on one test host, with no route to anything else. `slurm-lab` runs its daemons.

The nodes are n1, n2 and so on, in the partition `main`. All have the host name h1.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from lab.hosts import Lab, why_no_lab

SLURM_LAB = Path(__file__).with_name("slurm-lab")
TOOLS = ("munged", "slurmctld", "slurmd", "sbatch")


def why_no_slurm():
    if reason := why_no_lab():
        return reason
    if missing := [tool for tool in TOOLS if not shutil.which(tool, path="/usr/sbin:/usr/bin")]:
        return f"needs {', '.join(missing)} (from munge, slurmctld, slurmd and slurm-client)"
    return None


class Slurm:
    """From now on `cluster` runs its commands on that host. `config` is more of slurm.conf."""

    def __init__(self, cluster, nodes=2, cpus=2, config=""):
        self.cluster = cluster
        with contextlib.ExitStack() as undo:
            # Not under pytest's directory, whose path is too long for Slurm's sockets.
            self.dir = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
            undo.callback(self._print_logs)
            self.lab = undo.enter_context(Lab(hosts=1, rails=1))
            undo.callback(setattr, cluster, "prefix", cluster.prefix)
            cluster.prefix = self._enter()
            cluster.env["SLURM_CONF"] = str(self.dir / "etc/slurm.conf")
            (self.dir / "extra").write_text(config)
            self._lab("up", nodes, self.dir / "extra", env={"SLURM_LAB_CPUS": str(cpus)})
            self._undo = undo.pop_all()

    def close(self):
        """Kills everything on the host: the daemons, their jobs, and Towline's processes."""
        self._undo.close()

    def run(self, program, *args, **options):
        """Runs a command such as `scancel`, as `Cluster.run` does, and returns its output."""
        return self.cluster.run(*args, program=program, **options).stdout

    def sbatch(self, script, *flags):
        """Submits the lines of a shell script, and returns the job's id."""
        return self.run("sbatch", "--parsable", *flags, input=f"#!/bin/sh\n{script}\n").strip()

    def queue(self, *flags):
        """The state of each job that `squeue` lists, by id. `--states=all` adds ended ones."""
        listed = self.run("squeue", "--noheader", "--format=%i %T", *flags)
        return dict(line.split() for line in listed.splitlines())

    def stop_controller(self):
        self._lab("controller-down")

    def start_controller(self):
        """It has kept its jobs."""
        self._lab("controller-up")

    def kill_node(self, name):
        self._lab("node-down", name)

    def start_node(self, name):
        self._lab("node-up", name)

    def _enter(self):
        # slurm-lab insists on a host name that resolves to loopback.
        hosts = self.dir / "hosts"
        hosts.write_text("127.0.0.1 localhost h1\n")
        script = 'mount -n --bind "$0" /etc/hosts && exec "$@"'
        return [*self.lab.on(1), "sh", "-c", script, hosts]

    def _lab(self, verb, *args, **options):
        self.run(SLURM_LAB, verb, self.dir, *args, **options)

    def _print_logs(self):
        for log in sorted(self.dir.glob("log/*.log")):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}")
