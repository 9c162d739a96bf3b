"""Holds what the server says against what the tasks themselves wrote."""

import fcntl
from collections import Counter
from typing import NamedTuple


class Violation(Exception):
    pass


class Entry(NamedTuple):
    event: str
    task: int
    instance: int
    worker: str


def require(holds, what):
    if not holds:
        raise Violation(what)


def parse_log(text):
    lines = (line.split() for line in text.splitlines())
    return [
        Entry(event, int(task), int(instance), worker) for event, task, instance, worker in lines
    ]


def check_ran(log, ids):
    for entry in log:
        require(entry.event != "twin", f"task {entry.task} was alive twice")
    lost = set(ids) - {entry.task for entry in log if entry.event == "end"}
    require(not lost, f"tasks {sorted(lost)} never ran to their end")


def check_calls(log, ids, killed):
    """Calls cannot tell their instance, so the order of their starts does."""
    check_ran(log, ids)
    earlier = {}
    for event, task, _, worker in log:
        if event == "start":
            is_owed = task not in earlier or earlier[task] in killed
            require(is_owed, f"call {task} ran again although {earlier.get(task)} lived")
            earlier[task] = worker


def check_all_gone(ledger):
    for path in ledger.glob("lock-*"):
        with path.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Violation(f"a process that holds {path.name} has outlived its job") from None


def check_job(log, ids, results, killed, deps=None):
    """`results` has the instance that the server calls finished, for each task."""
    check_ran(log, ids)
    require(sorted(results) == sorted(ids), f"only these tasks finished: {sorted(results)}")
    starts = Counter((each.task, each.instance) for each in log if each.event == "start")
    ended = set()
    for event, task, instance, worker in log:
        attempt = f"attempt {instance} of task {task}"
        require(starts[task, instance] == 1, f"{attempt} started {starts[task, instance]} times")
        require(instance <= results[task], f"{attempt} ran although an earlier one has the result")
        if instance < results[task]:
            require(worker in killed, f"{attempt} was given up although {worker} lived")
        if event == "start":
            early = set((deps or {}).get(task, ())) - ended
            require(not early, f"{attempt} started before tasks {sorted(early)} had ended")
        elif instance == results[task]:
            ended.add(task)
    require(ended == set(ids), f"the results of {sorted(set(ids) - ended)} are of no attempt's end")


def check_flat(name, earlier, later, minutes):
    """In megabytes. A short soak compares a process with its own warming up."""
    noise = min(3, max(0.3, 10 / minutes))
    require(later <= earlier + noise, f"{name} has grown from {earlier:.1f} to {later:.1f} MB")
