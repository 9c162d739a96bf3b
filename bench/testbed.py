"""A server and its workers on loopback, for the length of a measurement."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


class Testbed:
    def __init__(self, program: Path, directory: Path) -> None:
        self.program = program
        self.directory = directory
        self.processes: list[subprocess.Popen[bytes]] = []
        self.start_server()

    def start_server(self) -> None:
        self.server = self.spawn("server", "start", "--host=127.0.0.1")
        self.run("server", "wait")

    def crash_server(self) -> None:
        self.server.kill()
        self.server.wait()

    def command(self, *args: str) -> list[str]:
        return [str(self.program), f"--server-dir={self.directory}", "--output-mode=quiet", *args]

    def run(self, *args: str) -> str:
        command = self.command(*args)
        return subprocess.run(
            command, check=True, capture_output=True, text=True, cwd=self.directory
        ).stdout

    def spawn(self, *args: str) -> subprocess.Popen[bytes]:
        silent = subprocess.DEVNULL
        self.processes.append(subprocess.Popen(self.command(*args), stdout=silent, stderr=silent))
        return self.processes[-1]

    def add_worker(self, cpus: int) -> subprocess.Popen[bytes]:
        connected = self.run("worker", "list").count("RUNNING")
        worker = self.spawn("worker", "start", f"--cpus={cpus}")
        self.run("worker", "wait", str(connected + 1))
        return worker

    def add_fleet(self, workers: int, task_seconds: int) -> subprocess.Popen[bytes]:
        """It stands for other machines, which would take no time from this one."""
        fleet = [self.program.with_name("bench_fleet"), self.directory, workers, task_seconds]
        self.processes.append(subprocess.Popen(["nice", *map(str, fleet)]))
        return self.processes[-1]

    def server_peak_bytes(self) -> int:
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


def tree_of(pid: int) -> Iterator[Path]:
    yield Path(f"/proc/{pid}")
    for children in Path(f"/proc/{pid}").glob("task/*/children"):
        for child in children.read_text().split():
            yield from tree_of(int(child))


def resident_bytes_of(process: subprocess.Popen[bytes]) -> int:
    """With its descendants. A page that several processes share counts in part for each."""
    sums = ((each / "smaps_rollup").read_text() for each in tree_of(process.pid))
    return sum(1024 * int(each.split("Pss:")[1].split()[0]) for each in sums)


def cpu_seconds_of(process: subprocess.Popen[bytes]) -> float:
    """With its descendants, and threads that have ended."""
    clocks = ((~int(each.name) << 3) | 2 for each in tree_of(process.pid))  # clock_getcpuclockid()
    return sum(map(time.clock_gettime, clocks))


@contextlib.contextmanager
def testbed(program: Path) -> Iterator[Testbed]:
    # Beside the program, because /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=program.parent.parent) as directory:
        bed = Testbed(program, Path(directory))
        try:
            yield bed
        finally:
            bed.run("server", "stop")
            for process in bed.processes:
                process.wait()
