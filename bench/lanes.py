"""The link library between two test hosts, beside UCX over TCP. Each end has a core of its own."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from lab.hosts import Lab, why_no_lab
from report import Figures, Row, all_under, at_least, beside, lead, race, ratios, spread

CLIENT, SERVER = 1, 2  # Their hosts.
MIB = 1 << 20
RECOVERY_INTERVAL = 1  # In seconds.


class Rig:
    def __init__(self, lab: Lab, program: Path) -> None:
        self.lab = lab
        self.program = program
        # Most kernels default to CUBIC, and BBR halves everyone's bandwidth on these interfaces.
        for host in lab.hosts:
            for rail in lab.rails:
                route = (f"198.18.{rail}.0/24", "dev", f"rail{rail}", "congctl", "cubic")
                lab.ip(host, "route", "replace", *route)

    @contextlib.contextmanager
    def start(self, host: int, *command: object) -> Iterator[Callable[[], str]]:
        """Gives a function that reads the command's next line."""
        cores = sorted(os.sched_getaffinity(0))
        pinned = ["taskset", "--cpu-list", cores[(host - 1) % len(cores)], "env", *command]
        words = [*self.lab.on(host), *map(str, pinned)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:

            def read_line() -> str:
                assert process.stdout
                if line := process.stdout.readline():
                    return line.strip()
                raise RuntimeError(f"{command} ended with {process.wait()}")

            try:
                yield read_line
            finally:
                process.kill()

    def ucx(self, test: str, size: int, count: int) -> dict[str, float]:
        perftest = ("UCX_TLS=tcp", "UCX_NET_DEVICES=rail1", "stdbuf", "-oL", "ucx_perftest")
        flags = ("-f", "-v", "-t", test, "-s", size, "-n", count, "-w", count // 10)
        with self.start(SERVER, *perftest) as read_server:
            while "Waiting for connection" not in read_server():
                pass
            with self.start(CLIENT, *perftest, f"h{SERVER}", *flags) as read_line:
                while not (heading := read_line()).startswith("iterations,"):
                    pass
                return dict(
                    zip(heading.split(","), map(float, read_line().split(",")), strict=True)
                )

    @contextlib.contextmanager
    def link(self, mode: str, rails: str, *test: object) -> Iterator[Callable[[], str]]:
        settings = (
            f"TOWLINE_INTERFACES={rails}",
            f"TOWLINE_RECOVERY_INTERVAL={RECOVERY_INTERVAL}s",
        )
        command = (*settings, self.program, mode)
        with (
            self.start(SERVER, *command, "serve") as read_contact,
            self.start(CLIENT, *command, test[0], read_contact(), *test[1:]) as read_line,
        ):
            yield read_line

    def latency_us(self, mode: str) -> float:
        with self.link(mode, "rail1", "latency", 8, 20_000) as read_line:
            return float(read_line()) * 1e6

    def rate(self, mode: str, size: int, count: int, rails: str = "rail1") -> float:
        """Messages per second."""
        with self.link(mode, rails, "stream", size, count) as read_line:
            read_line()
            return float(read_line().split()[0])

    def await_traffic(self, rail: int, amount: int) -> None:
        goal = self.lab.traffic(SERVER, rail)[1] + amount
        deadline = time.monotonic() + 30
        while self.lab.traffic(SERVER, rail)[1] < goal:
            if time.monotonic() > deadline:
                raise RuntimeError(f"rail {rail} carries nothing")
            time.sleep(0.005)

    def pause_ms(self, rail: int) -> float:
        """The receiver's longest wait for a message, when a busy rail goes silent for good."""
        with self.link("tls", "rail*", "stream", MIB, 500) as read_line:
            read_line()
            self.await_traffic(rail, 10 * MIB)
            self.lab.blackhole(SERVER, rail)
            self.await_traffic(3 - rail, 50 * MIB)  # Or else the fault came after the stream.
            pause = float(read_line().split()[1]) * 1e3
        self.lab.heal(SERVER, rail)
        return pause

    def recovery_intervals(self, rail: int, outage: float) -> float:
        """From the healing of a silent rail until it has carried another MiB."""
        with self.link("tls", "rail*", "stream", MIB, 1_000_000):
            self.await_traffic(rail, 10 * MIB)
            self.lab.blackhole(SERVER, rail)
            time.sleep(outage)
            start = time.monotonic()
            self.lab.heal(SERVER, rail)
            self.await_traffic(rail, MIB)
            return (time.monotonic() - start) / RECOVERY_INTERVAL


def beside_ucx(rig: Rig, rounds: int) -> Iterator[Row]:
    def both(theirs: Callable[[], float], ours: Callable[[], float]) -> dict[str, Figures]:
        return race({"UCX": theirs, "Towline": ours}, rounds)

    rates = both(
        lambda: rig.ucx("tag_bw", 8, 60_000)["overall_mr"] / 1e3,
        lambda: rig.rate("tls", 8, 2_000_000) / 1e3,
    )
    yield from beside("8-byte messages", "thousand per second", rates, ".0f")
    yield lead("8-byte messages", "UCX", ratios(rates["Towline"], rates["UCX"]), 10)
    times = both(
        lambda: rig.ucx("tag_lat", 8, 20_000)["overall_lat"], lambda: rig.latency_us("plain,poll")
    )
    yield from beside("8-byte ping-pong", "latency in µs", times, ".1f")
    yield lead("8-byte ping-pong", "UCX", ratios(times["UCX"], times["Towline"]), 0.87)
    rates = both(
        lambda: rig.ucx("tag_bw", MIB, 1_500)["overall_mr"],
        lambda: rig.rate("plain,poll", MIB, 1_500),
    )
    yield from beside("1 MiB messages", "per second", rates, ".0f")
    yield lead("1 MiB messages", "UCX", ratios(rates["Towline"], rates["UCX"]), 0.85)
    latency = [rig.latency_us("tls") for _ in range(3)]
    yield Row("With the defaults, 8-byte latency, µs", spread(latency, ".1f"))
    bandwidth = [rig.rate("tls", MIB, 500) for _ in range(3)]
    yield Row("With the defaults, 1 MiB messages per second", spread(bandwidth, ".0f"))


def on_capped_rails(rig: Rig, rounds: int) -> Iterator[Row]:
    for rail in rig.lab.rails:
        rig.lab.limit(CLIENT, rail, "1gbit")
    striping = {
        "one": lambda: rig.rate("tls", MIB, 100),
        "two": lambda: rig.rate("tls", MIB, 200, "rail*"),
    }
    rates = race(striping, rounds)
    yield Row("One rail of 1 Gbit/s, MiB/s", spread(rates["one"], ".0f"))
    yield at_least("Two such rails, as a ratio to one", ratios(rates["two"], rates["one"]), 1.8)

    pauses = [rig.pause_ms(1 + each % 2) for each in range(rounds)]
    measure = "Longest pause when one of the two is blackholed, ms"
    yield all_under(measure, pauses, 250, ".0f")

    # The outages end at points spread over one interval, all after the lane was given up.
    outages = [(2 + each / rounds) * RECOVERY_INTERVAL for each in range(rounds)]
    times = [rig.recovery_intervals(1 + each % 2, outage) for each, outage in enumerate(outages)]
    measure = "From its healing until it is in use again, in recovery intervals"
    yield all_under(measure, times, 2)


def lanes(program: Path, rounds: int) -> Iterator[Row]:
    if reason := why_no_lab():
        yield Row("The link between two hosts", f"not measured: it {reason}")
        return
    with Lab() as lab:
        rig = Rig(lab, program.with_name("bench_link"))
        yield from beside_ucx(rig, rounds)
        yield from on_capped_rails(rig, rounds)
