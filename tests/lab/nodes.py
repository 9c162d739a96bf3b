"""What the tests of multi-node tasks share."""

from pathlib import Path

from lab.cluster import eventually, is_alive

# MPI needs these, since the tests run as root, and their hosts share cores and memory.
LAB_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}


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


def staff(cluster, lab, cpus):
    """A server on the first host, and a worker on each."""
    cluster.env |= LAB_SETTINGS | {"TMPDIR": str(cluster.base)}
    cluster.prefix, cluster.host = lab.on(1), "h1"
    cluster.start_server()
    return [cluster.start_worker(cpus=cpus, prefix=lab.on(host)) for host in lab.hosts]
