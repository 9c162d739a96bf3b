"""Steps that the tests on fake cards and on a real one share."""

from lab.cluster import eventually

NOT_GRANTED = 75


def states(cluster):
    return [card["state"] for card in cluster.json("gpu", "status")]


def enqueue(cluster, *args, **options):
    waiter = cluster.spawn("lease", "run", *args, **options)
    eventually(lambda: " waits: " in waiter.log.read_text())
    return waiter
