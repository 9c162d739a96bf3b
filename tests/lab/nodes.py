"""What the tests of multi-node tasks share."""

from pathlib import Path

from lab.cluster import eventually, is_alive


def start_task(cluster, script, *flags, nodes=2, **options):
    """Its output goes to the files `stdout` and `stderr`."""
    files = ("--stdout=stdout", "--stderr=stderr")
    return cluster.submit(f"--nodes={nodes}", *files, *flags, "bash", "-c", script, **options)


def finish_task(cluster, job):
    """The lines of output of a task that must succeed."""
    ended = cluster.run("job", "wait", job, status=None)
    assert ended.returncode == 0, (cluster.lines("stdout"), cluster.lines("stderr"))
    return cluster.lines("stdout")


def run_task(cluster, script, *flags, **options):
    return finish_task(cluster, start_task(cluster, script, *flags, **options))


def await_death(pids):
    eventually(lambda: not any(map(is_alive, pids)))


def ancestors_of(pid):
    while pid > 1:
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        yield pid
