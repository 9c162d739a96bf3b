"""The MPI transport between two test hosts, beside Open MPI's own over TCP, on one rail."""

import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lab.hosts import Lab, why_no_lab
from lab.mpirun import Mpirun, why_no_mpi
from report import Row, beside, lead, race, ratios

THEIRS = "Open MPI's TCP"
BTLS = {THEIRS: "self,tcp", "Towline": "self,towline"}


def measure(mpirun: Mpirun, program: Path, transports: str) -> list[float]:
    """Latency and bandwidth, with a core for each rank."""
    cores = sorted(os.sched_getaffinity(0))
    first, second = (("-n", 1, "taskset", "-c", core, program) for core in (cores[0], cores[-1]))
    options = ("--mca", "btl", transports, "--mca", "mpi_yield_when_idle", 0)
    return [float(word) for word in mpirun.run(*options, *first, ":", *second).split()]


def mpi(program: Path, rounds: int) -> Iterator[Row]:
    if reason := why_no_lab() or why_no_mpi(program):
        yield Row("MPI between two hosts", f"not measured: it {reason}")
        return
    with Lab(rails=1) as lab, tempfile.TemporaryDirectory() as directory:
        for host in lab.hosts:  # As in lanes.py.
            lab.ip(host, "route", "replace", "198.18.1.0/24", "dev", "rail1", "congctl", "cubic")
        mpirun = Mpirun(lab, program.resolve(), Path(directory))
        ranks = program.resolve().with_name("bench_mpi")
        over = {name: functools.partial(measure, mpirun, ranks, btl) for name, btl in BTLS.items()}
        runs = race(over, rounds)

    times, rates = (
        {name: [run[at] for run in each] for name, each in runs.items()} for at in (0, 1)
    )
    yield from beside("MPI ping-pong", "latency in µs", times, ".1f")
    yield lead("MPI ping-pong", THEIRS, ratios(times[THEIRS], times["Towline"]), 0.84)
    yield from beside("MPI messages of 1 MiB", "GB/s", rates, ".2f")
    yield lead("MPI messages of 1 MiB", THEIRS, ratios(rates["Towline"], rates[THEIRS]), 0.9)
