"""Real tasks on one worker, beside other ways to run them."""

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from alone import measure_alone
from hq_peer import write_chain
from lab.cluster import Cluster
from lab.slurm import Slurm, why_no_slurm
from report import Figures, Row, at_least, at_most, beside, lead, race, ratios, seconds_for
from testbed import Testbed, testbed

SILENT = ("--stdout=none", "--stderr=none")
SPAWNED_TASKS = 10_000
SLURM_TASKS = 20
SUBMITS = 100
OURS = "`towline submit`"
HQ = "HyperQueue" if os.environ.get("HQ_BIN") else "HyperQueue's Python cluster"


def timed(bed: Testbed, *args: str) -> Callable[[], float]:
    return lambda: seconds_for(lambda: bed.run(*args))


def tool(*command: object, lines: int = 0) -> Callable[[], float]:
    words, text = list(map(str, command)), b"x\n" * lines
    return lambda: seconds_for(lambda: subprocess.run(words, input=text, check=True))


def hyperqueue(program: Path, *args: object) -> Callable[[], float]:
    return lambda: measure_alone(program.parent.parent, "hq_peer.py", *args)


@contextlib.contextmanager
def slurm_array(directory: Path, slots: int) -> Iterator[Callable[[], float]]:
    """Gives what times an array, until Slurm lists it no more. `sbatch --wait` polls too seldom."""
    directory.mkdir()
    with (
        contextlib.closing(Cluster(directory)) as cluster,
        contextlib.closing(Slurm(cluster, nodes=1, cpus=slots)) as slurm,
    ):

        def run_array() -> None:
            slurm.sbatch("exec /bin/true", f"--array=1-{SLURM_TASKS}", "--output=/dev/null")
            while slurm.queue():
                time.sleep(0.05)

        yield lambda: seconds_for(run_array)
        with contextlib.redirect_stdout(None):  # Its logs are of use only after a failure.
            slurm.close()


def spawn_rate(program: Path, rounds: int) -> Iterator[Row]:
    slots, tasks = len(os.sched_getaffinity(0)), SPAWNED_TASKS
    array = f"--array=1-{tasks}"
    fewer = {"GNU parallel": tasks // 10, "Slurm": SLURM_TASKS}
    parallel = ("parallel", "--plain", "--ungroup", f"-j{slots}", "/bin/true")
    with testbed(program) as bed, contextlib.ExitStack() as stack:
        bed.add_worker(slots)
        ours = timed(bed, "submit", "--wait", array, *SILENT, "/bin/true")
        bare_loop = tool(program.with_name("bench_spawn"), "/bin/true", tasks, slots)
        # These two differ by less than the machine drifts in a round with all the others.
        duel = race({OURS: ours, "the bare loop": bare_loop}, 4 * rounds)
        contenders = {
            OURS: ours,
            "`towline run`": timed(bed, "run", array, "/bin/true"),
            "`xargs`": tool("xargs", f"-P{slots}", "-n1", "/bin/true", lines=tasks),
            HQ: hyperqueue(program, "array", slots, tasks, "/bin/true"),
            "GNU parallel": tool(*parallel, lines=fewer["GNU parallel"]),
        }
        if not why_no_slurm():
            contenders["Slurm"] = stack.enter_context(slurm_array(bed.directory / "slurm", slots))
        seconds = race(contenders, rounds)
        bed.require_success()
    rates = {name: [fewer.get(name, tasks) / one for one in each] for name, each in seconds.items()}
    limit = {"the bare loop": [tasks / one for one in duel["the bare loop"]]}
    yield from beside("`/bin/true`", "tasks per second", rates | limit, ".0f")
    yield lead("`/bin/true`", "the bare loop", ratios(duel["the bare loop"], duel[OURS]), 0.9)
    targets = {"`xargs`": 1, HQ: 1.5, "GNU parallel": 8}
    for peer in list(rates)[2:]:
        yield lead("`/bin/true`", peer, ratios(rates[OURS], rates[peer]), targets.get(peer))
    by_run = ratios(rates["`towline run`"], rates["`xargs`"])
    yield lead("`/bin/true` through `run`", "`xargs`", by_run, 0.9)


def sleeps_by(program: Path, rounds: int, what: str, *sleep: str) -> Iterator[Row]:
    slots, tasks, length = 64, 6400, 0.01
    with testbed(program) as bed:
        bed.add_worker(slots)
        bare_loop = (program.with_name("bench_spawn"), sleep[0], tasks, slots, *sleep[1:])
        contenders = {
            "Towline": timed(bed, "submit", "--wait", f"--array=1-{tasks}", *SILENT, *sleep),
            "the bare loop": tool(*bare_loop),
            HQ: hyperqueue(program, "array", slots, tasks, *sleep),
        }
        seconds = race(contenders, rounds)
        bed.require_success()
    shares: dict[str, Figures] = {
        name: [100 * tasks * length / slots / one for one in each] for name, each in seconds.items()
    }
    unit, ours = "% of the ideal speed", shares["Towline"]
    # Otherwise the machine sets the limit, whatever starts the tasks.
    if statistics.median(shares["the bare loop"]) >= 90:
        yield at_least(f"{what}, {unit}: Towline", shares.pop("Towline"), 90, ".0f")
    yield from beside(what, unit, shares, ".0f")
    yield lead(what, "the bare loop", ratios(ours, shares["the bare loop"]))
    yield lead(what, HQ, ratios(ours, shares[HQ]), 1)


def short_sleeps(program: Path, rounds: int) -> Iterator[Row]:
    yield from sleeps_by(program, rounds, "Bare 10 ms sleeps", str(program.with_name("bench_nap")))
    yield from sleeps_by(program, rounds, "`/bin/sleep 0.01`", "/bin/sleep", "0.01")


def chain(program: Path) -> Iterator[Row]:
    tasks = 1000
    with testbed(program) as bed:
        bed.add_worker(2)
        write_chain(bed.directory / "chain.toml", tasks, ["/bin/true"])
        submit = timed(bed, "job", "submit-file", "chain.toml")
        wait = timed(bed, "job", "wait", "last")
        contenders = {
            "Towline": lambda: submit() + wait(),
            HQ: hyperqueue(program, "chain", 2, tasks, "/bin/true"),
        }
        seconds = race(contenders, 1)
        bed.require_success()
    what = "A chain of 1,000 tasks"
    yield from beside(what, "s", seconds, ".1f")
    yield lead(what, HQ, ratios(seconds[HQ], seconds["Towline"]), 1)


def one_submit(program: Path) -> Iterator[Row]:
    def spawned(*command: str) -> Callable[[], float]:
        silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]

        def run() -> None:
            pid = os.posix_spawn(command[0], command, os.environ, file_actions=silence)
            if os.waitpid(pid, 0)[1] != 0:
                raise RuntimeError(f"{command} failed")

        return lambda: 1000 * seconds_for(run)

    with testbed(program) as bed:
        contenders = {
            "submit": spawned(*bed.command("submit", "true")),
            "`towline --version`": spawned(str(program), "--version"),
            "`/bin/true`": spawned("/bin/true"),
        }
        times = race(contenders, SUBMITS)
    yield at_most("A whole process, ms: `towline submit true`", times.pop("submit"), 10, ".1f")
    yield from beside("A whole process", "ms", times, ".1f")
