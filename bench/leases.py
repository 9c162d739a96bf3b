"""How soon a lease's command starts, on the cards of the fake driver."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from lab.gpus import Gpus
from report import Row, all_under, at_most, spread
from testbed import testbed

CLOCK = ("date", "+%s.%N")


def started_after(start: float, output: str) -> float:
    return (float(output) - start) * 1000


def leases(program: Path, rounds: int) -> Iterator[Row]:
    with testbed(program) as bed:
        gpus = Gpus(bed.directory / "gpus", program, 1)
        os.environ.update(gpus.env)
        bed.add_worker(1)
        for name in gpus.env:
            del os.environ[name]
        lease = [str(program), f"--server-dir={bed.directory}", "lease", "run"]

        def time_start(*prefix: str) -> float:
            time.sleep(0.05)
            start = time.time()
            return started_after(start, subprocess.check_output([*prefix, *CLOCK], text=True))

        # The holder's memory outlasts it, so the driver's word is what the waiter waits for.
        def time_hand_over() -> float:
            script = f"sleep 100 >&- & {gpus.allocation(20, pid='$!')}; echo $!"
            user = int(subprocess.check_output([*lease, "sh", "-c", script]))
            with subprocess.Popen(
                [*lease, *CLOCK], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            ) as waiter:
                assert waiter.stderr and "waits" in waiter.stderr.readline()
                start = time.time()
                os.kill(user, signal.SIGKILL)
                return started_after(start, waiter.communicate()[0])

        time_start(*lease)
        bare = [time_start() for _ in range(5 * rounds)]
        grants = [time_start(*lease) for _ in range(5 * rounds)]
        hand_overs = [time_hand_over() for _ in range(2 * rounds)]
    yield Row("Starting a command without a lease, ms", spread(bare, ".1f"))
    yield at_most("Starting it with `lease run` on a free card, ms", grants, 25, ".1f")
    measure = "From a holder's memory being gone to the next command, ms"
    yield all_under(measure, hand_overs, 100, ".1f")
