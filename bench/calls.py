"""Empty Python calls, beside Ray, Dask and HyperQueue. Run with a name, it is that contender."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from alone import measure_alone
from report import Row, beside, lead, race, ratios, seconds_for

CORES = len(os.sched_getaffinity(0))
TARGETS = {"Ray": 2, "Dask": 10, "HyperQueue": 100}


def nothing(number: int) -> None:
    pass


def rate_of(make_calls: Callable[[int], object], calls: int) -> float:
    make_calls(calls // 10)
    return calls / seconds_for(lambda: make_calls(calls))


def towline_rate() -> float:
    import towline
    from towline.cluster import WorkerConfig

    with (
        towline.LocalCluster("server", WorkerConfig(CORES)),
        towline.Executor("server") as executor,
    ):
        return rate_of(lambda calls: list(executor.map(nothing, range(calls))), 50_000)


def ray_rate() -> float:
    import ray

    ray.init(num_cpus=CORES, include_dashboard=False, _node_ip_address="127.0.0.1")
    remote = ray.remote(nothing)
    return rate_of(lambda calls: ray.get([remote.remote(n) for n in range(calls)]), 10_000)


def dask_rate() -> float:
    import distributed

    with distributed.Client(
        n_workers=CORES, threads_per_worker=1, dashboard_address=None
    ) as client:
        return rate_of(
            lambda calls: client.gather(client.map(nothing, range(calls), pure=False)), 3000
        )


def hyperqueue_rate() -> float:
    import hyperqueue
    from hyperqueue.cluster import WorkerConfig
    from hyperqueue.task.function import PythonEnv

    with hyperqueue.LocalCluster(worker_config=WorkerConfig(cores=CORES)) as cluster:
        client = cluster.client(python_env=PythonEnv(python_bin=sys.executable))

        def make_calls(calls: int) -> None:
            job = hyperqueue.Job()
            for number in range(calls):
                job.function(nothing, args=(number,), stdout=None, stderr=None)
            client.wait_for_jobs([client.submit(job)])

        return rate_of(make_calls, 100)


CONTENDERS = {
    "Towline": towline_rate,
    "Ray": ray_rate,
    "Dask": dask_rate,
    "HyperQueue": hyperqueue_rate,
}


def python_calls(program: Path, rounds: int) -> Iterator[Row]:
    build = program.parent.parent
    alone = {name: functools.partial(measure_alone, build, "calls.py", name) for name in CONTENDERS}
    rates = race(alone, rounds)
    yield from beside("Empty Python calls", "per second", rates, ".0f")
    for name, target in TARGETS.items():
        yield lead("Empty Python calls", name, ratios(rates["Towline"], rates[name]), target)


if __name__ == "__main__":
    print(CONTENDERS[sys.argv[1]]())
