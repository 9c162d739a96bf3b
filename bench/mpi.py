"""The MPI transport between two test hosts, beside Open MPI's own over TCP, on one rail."""

import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lab.hosts import Lab, why_no_lab
from lab.mpirun import Mpirun, why_no_mpi
from report import Row, spread

TCP, OURS = "self,tcp", "self,towline"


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
    runs: dict[str, list[list[float]]] = {TCP: [], OURS: []}
    with Lab(rails=1) as lab, tempfile.TemporaryDirectory() as directory:
        for host in lab.hosts:  # As in lanes.py.
            lab.ip(host, "route", "replace", "198.18.1.0/24", "dev", "rail1", "congctl", "cubic")
        mpirun = Mpirun(lab, program.resolve(), Path(directory))
        order = list(runs)
        for _ in range(rounds):
            order.reverse()
            for name in order:
                runs[name].append(measure(mpirun, program.resolve().with_name("bench_mpi"), name))

    def rows(column: int, what: str, target: float, sign: int) -> Iterator[Row]:
        theirs, ours = ([run[column] for run in runs[name]] for name in (TCP, OURS))
        yield Row(f"Open MPI over TCP, {what}", spread(theirs, ".2f"))
        yield Row("Over Towline, the same", spread(ours, ".2f"))
        ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
        is_met = sign * statistics.median(ratios) >= sign * target
        wanted = f"{target} or {'more' if sign > 0 else 'less'}"
        yield Row("The ratio of the last to the one before", spread(ratios, ".2f"), wanted, is_met)

    yield from rows(0, "8-byte latency, µs", 1.2, -1)
    yield from rows(1, "1 MiB messages, GB/s", 0.9, 1)
