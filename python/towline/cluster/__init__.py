"""A private server with workers on this machine, for tests and small work."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .._native import TowlineError
from .._program import PROGRAM, AnyPath, readable, server_dir_or_default
from .._will import Will
from ..client import Client
from ..task.function import PythonEnv


@dataclass(frozen=True)
class WorkerConfig:
    """With None, the worker takes all cores."""

    cores: int | None = None


class LocalCluster:
    """It has no worker unless it is given a config. Its directory is temporary by default."""

    def __init__(
        self, server_dir: AnyPath | None = None, worker_config: WorkerConfig | None = None
    ) -> None:
        self.server_dir = server_dir_or_default(server_dir or tempfile.mkdtemp(prefix="towline-"))
        self._command = [str(PROGRAM), "--server-dir", str(self.server_dir)]
        self._processes: list[subprocess.Popen[bytes]] = []
        temporary = None if server_dir else self.server_dir
        try:
            self._start("server", "start", "--host=127.0.0.1", "--interfaces=lo")
        except BaseException:
            _remove(temporary)
            raise
        will = Will(
            self.server_dir, 'towline server stop; [ -z "$1" ] || rm -rf "$1"', temporary or ""
        )
        self._stop = weakref.finalize(self, _stop, os.getpid(), will, self._processes, temporary)
        if worker_config is not None:
            self.start_worker(worker_config)

    def start_worker(self, config: WorkerConfig | None = None) -> None:
        cores = config.cores if config else None
        cpus = [] if cores is None else [f"--cpus={cores}"]
        self._start("worker", "start", "--manager=none", "--interfaces=lo", *cpus)

    def client(self, python_env: PythonEnv | None = None) -> Client:
        return Client(self.server_dir, python_env or PythonEnv(sys.executable))

    def stop(self) -> None:
        self._stop()

    def __enter__(self) -> "LocalCluster":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _start(self, *args: str) -> None:
        """Both a server and a worker print something once they are ready."""
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile("a+b") as log:
            process = subprocess.Popen(
                [*self._command, "--output-mode=cli", *args],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                start_new_session=True,
            )
            try:
                while _is_empty(out) and process.poll() is None:
                    time.sleep(0.005)
            except BaseException:  # Ctrl-C does not reach its session.
                process.kill()
                process.wait()
                raise
            if _is_empty(out):
                log.seek(0)
                raise TowlineError(f"the {args[0]} did not start: {readable(log.read()).strip()}")
        self._processes.append(process)


def _is_empty(file: IO[bytes]) -> bool:
    return file.seek(0, 2) == 0


def _stop(
    owner: int, will: Will, processes: list[subprocess.Popen[bytes]], temporary: Path | None
) -> None:
    if os.getpid() != owner:
        return
    will.execute()
    for process in processes:
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
    _remove(temporary)


def _remove(temporary: Path | None) -> None:
    if temporary:
        shutil.rmtree(temporary, ignore_errors=True)
