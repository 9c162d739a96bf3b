"""Real Towline processes in a temporary directory."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TOWLINE_UNDER_TEST", ROOT / "build/release/bin/towline"))
NOT_INHERITED = ("HQ", "TOWLINE", "SLURM_", "PBS_", "CUDA_", "ROCR_", "HWLOC_", "AWS_")
# Nothing listens on port 1. No test may reach AWS, or the metadata service of a real instance.
NO_AWS = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "no_proxy": "127.0.0.1,localhost",
}


def eventually(holds, timeout=30):
    deadline = time.monotonic() + timeout
    while not (value := holds()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children_of(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for thread in threads for child in (thread / "children").read_text().split()]


def parse_record(table):
    """The labels and values of a two-column table."""
    record = {}
    label = None
    for line in table.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) == 2 and cells[0]:
            label = cells[0]
            record[label] = cells[1]
        elif len(cells) == 2:
            record[label] += "\n" + cells[1]
    return record


def parse_list(table):
    """The rows of a table, its heading first."""
    lines = (line for line in table.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


class Cluster:
    def __init__(self, base):
        self.base = base
        self.dir = base / "server"
        self.work = base / "work"
        self.work.mkdir()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
        self.env |= {"TOWLINE_SERVER_DIR": str(self.dir), "HOME": str(base)} | NO_AWS
        self.prefix = ()  # Put before every command, to run it on a test host.
        self.host = "127.0.0.1"
        self.processes = []
        self.server = None

    def run(self, *args, status=0, env=None, program=PROGRAM, **options):
        options = {"text": True, "timeout": 120, "cwd": self.work} | options
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        command = [*self.prefix, program, *map(str, args)]
        result = subprocess.run(command, env=self.env | (env or {}), capture_output=True, **options)
        assert status is None or result.returncode == status, result
        return result

    def json(self, *args, **options):
        return json.loads(self.run("--output-mode=json", *args, **options).stdout)

    def spawn(self, *args, env=None, prefix=(), **options):
        """Starts a command. What is not redirected goes to the file `process.log`."""
        log = self.base / f"{len(self.processes)}-{args[0]}.log"
        with log.open("w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | options
            command = [*(prefix or self.prefix), PROGRAM, *map(str, args)]
            process = subprocess.Popen(
                command, env=self.env | (env or {}), cwd=self.work, **options
            )
        process.log = log
        self.processes.append(process)
        return process

    def start_server(self, *args, **options):
        self.server = server = self.spawn(
            "server", "start", f"--host={self.host}", *args, **options
        )
        eventually(lambda: "Journal path" in server.log.read_text() or server.poll() is not None)
        assert server.poll() is None, server.log.read_text()
        return server

    def end_server(self, by=signal.SIGKILL):
        self.server.send_signal(by)
        return self.server.wait(30)

    def start_worker(self, *args, cpus=2, **options):
        worker = self.spawn("worker", "start", f"--cpus={cpus}", *args, **options)
        eventually(lambda: "On server lost" in worker.log.read_text() or worker.poll() is not None)
        assert worker.poll() is None, worker.log.read_text()
        return worker

    def submit(self, *args, **options):
        return self.json("submit", *args, **options)["id"]

    def submit_script(self, script, *flags):
        return self.submit("--stdout=none", "--stderr=none", *flags, "sh", "-c", script)

    def submit_file(self, toml, *flags):
        (self.work / "job.toml").write_text(toml)
        return self.json("job", "submit-file", "job.toml", *flags)["id"]

    def description(self, job):
        """What the tasks of a job with one array have in common."""
        ((submit,),) = (detail["submits"] for detail in self.json("job", "info", job))
        return submit["array"]

    def output(self, job):
        self.run("job", "wait", job)
        return self.run("job", "cat", job, "stdout").stdout

    def shell(self, script, status=0, env=None):
        """Runs bash with our `hq` first on its PATH."""
        path = {"PATH": f"{PROGRAM.parent}:{self.env['PATH']}"}
        return self.run("-ec", script, program="bash", status=status, env=path | (env or {}))

    def counts(self, job):
        (found,) = (each for each in self.json("job", "list", "--all") if each["id"] == job)
        return {state: count for state, count in found["task_stats"].items() if count}

    def wait(self, job):
        self.run("job", "wait", job)
        return self.counts(job)

    def tasks(self, job):
        return self.json("task", "list", job)[str(job)]

    def worker_states(self):
        return [worker["state"] for worker in self.json("worker", "list", "--all")]

    def lines(self, name):
        """What tasks have appended to a file."""
        path = self.work / name
        return path.read_text().splitlines() if path.exists() else []

    def await_lines(self, name, count):
        return eventually(lambda: len(lines := self.lines(name)) >= count and lines)

    def access(self):
        return json.loads((self.dir / "hq-current/access.json").read_text())

    def journal(self):
        return (self.dir / "hq-current/journal").resolve()

    def other_dir(self, name, access):
        """A server directory that holds only an access file."""
        (self.base / name).mkdir()
        (self.base / name / "access.json").write_text(json.dumps(access))
        return {"TOWLINE_SERVER_DIR": str(self.base / name)}

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.run("server", "stop", status=None, timeout=15)  # A background one.
        # Keepers then give up trying to report their workers' death.
        for access_file in self.base.glob("**/access.json"):
            (access_file.parent / "stopped").touch()
        for process in self.processes:
            print(f"--- {process.log.name}\n{process.log.read_text(errors='replace')[-3000:]}")
