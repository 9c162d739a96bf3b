"""A fake PBS, which speaks the formats of OpenPBS 23 and runs its jobs on this machine.

Its commands are one small script, which hands its arguments to a thread of the test.
"""

import contextlib
import json
import os
import shlex
import signal
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

SERVER = "head.example.org"
CLIENT = """#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    call = [os.path.basename(sys.argv[0]), sys.argv[1:], os.getcwd()]
    server.sendall(json.dumps(call).encode() + b"\\n")
    status, out, err = json.loads(server.makefile().read())
print(out, end="")
print(err, end="", file=sys.stderr)
sys.exit(status)
"""
PBSDSH = """#!/bin/bash
shift
for _ in $(cat "$PBS_NODEFILE"); do "$@" & done
wait
"""
UNKNOWN_JOB = 153
JOB_HAS_FINISHED = 35


class Job:
    def __init__(self, id, script, directory):
        self.id, self.script, self.directory = id, script, directory
        self.process = self.exit_status = self.started = None
        self.options = {"-l": {}}
        lines = (line for line in script.splitlines() if line.startswith("#PBS "))
        words = iter(word for line in lines for word in shlex.split(line)[1:])
        for word in words:
            if word == "-l":
                self.options["-l"].update([next(words).split("=", 1)])
            else:
                self.options[word] = word == "-h" or next(words)
        self.state = "H" if "-h" in self.options else "Q"
        self.variables = dict(each.split("=") for each in self.options["-v"].split(","))
        self.variables["PBS_O_WORKDIR"] = directory

    def attributes(self):
        shown = {
            "Job_Name": self.options["-N"],
            "job_state": self.state,
            "queue": self.options.get("-q", "workq"),
            "server": SERVER,
            "Hold_Types": "u" if self.state == "H" else "n",
            "mtime": time.ctime(),
            "Resource_List": self.options["-l"],
            "Variable_List": self.variables,
        }
        if self.started:
            shown["stime"] = time.ctime(self.started)
            used = time.strftime("%H:%M:%S", time.gmtime(time.time() - self.started))
            shown["resources_used"] = {"walltime": used}
        if self.exit_status is not None:
            shown["Exit_status"] = self.exit_status
        return shown

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


class Pbs:
    """Puts its commands on the PATH of `cluster`. It has so many nodes, perhaps none."""

    def __init__(self, cluster, nodes=2):
        self.cluster, self.nodes = cluster, nodes
        self.jobs = {}
        self.calls = []
        self.is_up = self.keeps_history = True
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._temporary = tempfile.TemporaryDirectory(prefix="pbs-")
        self.dir = Path(self._temporary.name)
        address = str(self.dir / "socket")
        for name in ("qsub", "qstat", "qselect", "qdel", "pbsdsh"):
            text = CLIENT.format(python=sys.executable, address=address)
            (self.dir / name).write_text(PBSDSH if name == "pbsdsh" else text)
            (self.dir / name).chmod(0o755)
        cluster.env["PATH"] = f"{self.dir}:{cluster.env['PATH']}"
        self._server = socketserver.UnixStreamServer(address, self._answer)
        self._server.timeout = 0.05
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._closing.set()
        self._thread.join()
        self._server.server_close()
        for job in self.jobs.values():
            if job.state in "RE":
                job.signal(signal.SIGKILL)
                job.process.wait()
        self._temporary.cleanup()

    def queue(self, *flags):
        """As `Slurm.queue`."""
        names = {"Q": "PENDING", "H": "PENDING", "R": "RUNNING", "E": "COMPLETING", "F": "OVER"}
        with self._lock:
            return {
                id: names[job.state] for id, job in self.jobs.items() if flags or job.state != "F"
            }

    def run(self, program, *args, **options):
        return self.cluster.run(*args, program=program, **options).stdout

    def stop_controller(self):
        self.is_up = False

    def start_controller(self):
        self.is_up = True

    def _serve(self):
        while not self._closing.is_set():
            self._server.handle_request()
            with self._lock:
                self._schedule()

    def _answer(self, connection, *_):
        with contextlib.suppress(OSError, ValueError), self._lock:  # The caller may be killed.
            command, args, directory = json.loads(connection.makefile().readline())
            self.calls.append([command, *args])
            refusal = (
                f"Connection refused\n{command}: cannot connect to server {SERVER} (errno=15010)\n"
            )
            reply = (
                getattr(self, f"_{command}")(args, directory) if self.is_up else (255, "", refusal)
            )
            connection.sendall(json.dumps(reply).encode())

    def _qsub(self, args, directory):
        (path,) = args
        job = Job(f"{len(self.jobs) + 1}.{SERVER}", Path(path).read_text(), directory)
        if job.options.get("-q", "workq") != "workq":
            return 170, "", "qsub: Unknown queue\n"
        self.jobs[job.id] = job
        return 0, job.id + "\n", ""

    def _qselect(self, *_):
        return 0, "".join(f"{id}\n" for id, job in self.jobs.items() if job.state != "F"), ""

    def _qstat(self, args, _):
        if "-x" in args and not self.keeps_history:
            return 37, "", "qstat: PBS is not configured to maintain job history\n"
        status, shown, errors = 0, {}, ""
        for id in (word for word in args if word[0].isdigit()):
            job = self.jobs.get(id)
            if job is None or (job.state == "F" and not self.keeps_history):
                status, errors = UNKNOWN_JOB, f"{errors}qstat: Unknown Job Id {id}\n"
            elif job.state == "F" and "-x" not in args:
                status = JOB_HAS_FINISHED
                errors += f"qstat: {id} Job has finished, use -x or -H to obtain historical "
                errors += "job information\n"
            else:
                shown[id] = job.attributes()
        reply = {"timestamp": int(time.time()), "pbs_version": "23.06.06", "pbs_server": SERVER}
        reply |= {"Jobs": shown} if shown else {}
        return status, json.dumps(reply, indent=4, separators=(",", ":")) + "\n", errors

    def _qdel(self, args, _):
        (id,) = args
        job = self.jobs.get(id)
        if job is None:
            return UNKNOWN_JOB, "", f"qdel: Unknown Job Id {id}\n"
        if job.state == "F":
            return JOB_HAS_FINISHED, "", f"qdel: Job has finished {id}\n"
        if job.state == "R":
            job.signal(signal.SIGTERM)
            job.state, job.exit_status, job.kill_at = "E", 271, time.monotonic() + 2
        elif job.state != "E":
            job.state = "F"
        return 0, "", ""

    def _schedule(self):
        free = self.nodes
        for job in self.jobs.values():
            if job.state == "E" and time.monotonic() >= job.kill_at:
                job.signal(signal.SIGKILL)
                job.process.wait()
                job.state = "F"
            elif job.state == "R" and job.process.poll() is not None:
                job.state, job.exit_status = "F", job.process.returncode
            size = int(job.options["-l"]["select"])
            if job.state == "Q" and size <= free and self.is_up:
                self._start(job, size)
            free -= size if job.state in "RE" else 0

    def _start(self, job, size):
        nodes = self.dir / f"{job.id}.nodes"
        nodes.write_text("".join(f"node{each}\n" for each in range(size)))
        variables = {
            "PBS_ENVIRONMENT": "PBS_BATCH",
            "PBS_JOBID": job.id,
            "PBS_NODEFILE": str(nodes),
        }
        with (
            Path(job.directory, job.options["-o"]).open("w") as out,
            Path(job.directory, job.options["-e"]).open("w") as err,
        ):
            job.process = subprocess.Popen(
                ["bash", "-c", job.script],
                env=self.cluster.env | job.variables | variables,
                cwd=self.cluster.base,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        job.state, job.started = "R", time.time()
