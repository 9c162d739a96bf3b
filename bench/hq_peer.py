"""hq_peer.py array|chain SLOTS TASKS COMMAND...: prints the seconds that HyperQueue takes.

The time runs from the submit until a last task has read the clock. So it has neither the making of
the job in Python, nor however long the client takes to notice the end.
"""

import sys
import time
from pathlib import Path

import hyperqueue
from hyperqueue.cluster import WorkerConfig


def seconds_in_hq(is_chain: bool, slots: int, tasks: int, command: list[str]) -> float:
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
    print(seconds_in_hq(shape == "chain", int(slots), int(tasks), words))
