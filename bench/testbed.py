"""A server and its workers on loopback, for the length of a measurement."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


class Testbed:
    def __init__(self, program: Path, directory: Path) -> None:
        self.program = program
        self.directory = directory
        self.processes: list[subprocess.Popen[bytes]] = []
        self.workers: list[subprocess.Popen[bytes]] = []
        self.largest_command_bytes = 0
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

    def run_unheard(self, *args: str) -> None:
        """Its output is dropped, and its memory is noted."""
        command = subprocess.Popen(
            self.command(*args), stdout=subprocess.DEVNULL, cwd=self.directory
        )
        peak = 0
        # Not from wait4(), which also counts what the process had as a copy of this one.
        while command.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                peak = peak_bytes_of(command)
            time.sleep(0.005)
        if command.returncode != 0:
            raise subprocess.CalledProcessError(command.returncode, args)
        self.largest_command_bytes = max(self.largest_command_bytes, peak)

    def require_success(self) -> None:
        states = set(self.run("job", "list", "--all").split()[1::2])
        if states != {"FINISHED"}:
            sys.exit(f"not every task succeeded: {states}")

    def spawn(self, *args: str) -> subprocess.Popen[bytes]:
        silent = subprocess.DEVNULL
        self.processes.append(subprocess.Popen(self.command(*args), stdout=silent, stderr=silent))
        return self.processes[-1]

    def add_worker(self, cpus: int) -> subprocess.Popen[bytes]:
        connected = self.run("worker", "list").count("RUNNING")
        worker = self.spawn("worker", "start", f"--cpus={cpus}")
        self.run("worker", "wait", str(connected + 1))
        self.workers.append(worker)
        return worker

    def add_fleet(self, workers: int, task_seconds: int, *more: str) -> subprocess.Popen[bytes]:
        """It stands for other machines, which would take no time from this one."""
        fleet = [self.program.with_name("bench_fleet"), self.directory, workers, task_seconds]
        self.processes.append(subprocess.Popen(["nice", *map(str, fleet), *more]))
        return self.processes[-1]

    def peak_bytes(self) -> int:
        """Of the server, the real workers and the largest unheard command."""
        return self.largest_command_bytes + sum(map(peak_bytes_of, [self.server, *self.workers]))


def bytes_in_status(process: subprocess.Popen[bytes], field: str) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def peak_bytes_of(process: subprocess.Popen[bytes]) -> int:
    return bytes_in_status(process, "VmHWM")


def anonymous_bytes_of(process: subprocess.Popen[bytes]) -> int:
    return bytes_in_status(process, "RssAnon")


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
