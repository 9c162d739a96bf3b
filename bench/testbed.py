"""A server and its workers on loopback, for the length of a measurement."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path


class Testbed:
    def __init__(self, program: Path, directory: Path) -> None:
        self.program = program
        self.directory = directory
        self.processes: list[subprocess.Popen[bytes]] = []
        self.server = self.spawn("server", "start", "--host=127.0.0.1")
        self.run("server", "wait")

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

    def server_peak_bytes(self) -> int:
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def server_bytes(self) -> int:
        resident_pages = Path(f"/proc/{self.server.pid}/statm").read_text().split()[1]
        return int(resident_pages) * os.sysconf("SC_PAGE_SIZE")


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
