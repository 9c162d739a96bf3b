"""Workers that see neither the submitter's files nor the server directory."""

import shlex


def hiding(cluster, own_namespaces, disk_size=None):
    """A prefix for a command. With `disk_size`, the folder `disk` is a file system of that size."""
    (cluster.base / "disk").mkdir(exist_ok=True)
    steps = [
        f"mount -t tmpfs none {shlex.quote(str(path))}" for path in (cluster.work, cluster.dir)
    ]
    if disk_size:
        disk = shlex.quote(str(cluster.base / "disk"))
        steps.append(f"mount -t tmpfs -o size={disk_size} none {disk}")
    return [*own_namespaces, "sh", "-c", " && ".join([*steps, "cd /", 'exec "$0" "$@"'])]


def start_distant_worker(cluster, own_namespaces, *flags, env=None, disk_size=None, **options):
    """It has only the worker's part of the access file, and works in the folder `disk`."""
    access = {key: value for key, value in cluster.access().items() if key != "client"}
    return cluster.start_worker(
        "--no-shared-disk",
        f"--work-dir={cluster.base / 'disk'}",
        *flags,
        env=env or cluster.other_dir(f"distant{len(cluster.processes)}", access),
        prefix=hiding(cluster, own_namespaces, disk_size),
        **options,
    )
