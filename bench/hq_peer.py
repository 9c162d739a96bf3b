"""hq_peer.py array|chain SLOTS TASKS COMMAND...: prints the seconds that HyperQueue takes.

It is the program that HQ_BIN names, or else the Python package. The package's time runs from the
submit until a last task has read the clock. So it has neither the making of the job in Python, nor
however long the client takes to notice the end.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from report import seconds_for


def write_chain(path: Path, tasks: int, command: list[str]) -> None:
    task = '[[task]]\nid = {}\ndeps = {}\ncommand = {}\nstdout = "none"\nstderr = "none"\n'
    links = (task.format(n, [n - 1] if n else [], json.dumps(command)) for n in range(tasks))
    path.write_text("".join(links))


def seconds_in_program(
    hq: str, is_chain: bool, slots: int, tasks: int, command: list[str]
) -> float:
    prefix = [hq, "--server-dir=server"]

    def run(*args: str) -> None:
        subprocess.run([*prefix, *args], check=True, stdout=subprocess.DEVNULL)

    def run_job() -> None:
        if is_chain:
            run("job", "submit-file", "chain.toml")
            run("job", "wait", "last")
        else:
            run(
                "submit", "--wait", f"--array=1-{tasks}", "--stdout=none", "--stderr=none", *command
            )

    write_chain(Path("chain.toml"), tasks, command)
    processes = [subprocess.Popen([*prefix, "server", "start", "--host=127.0.0.1"])]
    try:
        run("server", "wait")
        processes.append(subprocess.Popen([*prefix, "worker", "start", f"--cpus={slots}"]))
        run("worker", "wait", "1")
        return seconds_for(run_job)
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def seconds_in_package(is_chain: bool, slots: int, tasks: int, command: list[str]) -> float:
    import hyperqueue
    from hyperqueue.cluster import WorkerConfig

    job = hyperqueue.Job()
    before: list[object] = []
    for _ in range(tasks - 1):
        task = job.program(command, stdout=None, stderr=None, deps=before, priority=1)
        before = [task] if is_chain else []
    job.program(["date", "+%s.%N"], stdout="end", stderr=None, deps=before)
    with hyperqueue.LocalCluster(worker_config=WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        warm_up = hyperqueue.Job()
        warm_up.program(command, stdout=None, stderr=None)
        client.wait_for_jobs([client.submit(warm_up)])
        start = time.time()
        client.wait_for_jobs([client.submit(job)])
    return float(Path("end").read_text()) - start


if __name__ == "__main__":
    shape, slots, tasks, *words = sys.argv[1:]
    work = (shape == "chain", int(slots), int(tasks), words)
    hq = os.environ.get("HQ_BIN")
    print(seconds_in_program(hq, *work) if hq else seconds_in_package(*work))
