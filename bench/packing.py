"""How much value the planner places, beside the optimum from HiGHS."""

import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import highspy
from report import Row

Amounts = tuple[int, int, int]  # Cpus, GiB of memory, GPUs.
Placement = dict[tuple[int, int], int]  # Tasks, by job and worker.

# Past this, HiGHS's bound stands for the optimum, and its time is cut short. Both count against us.
MIXES = 200
SECONDS_PER_SOLVE = 5.0


@dataclass
class Job:
    tasks: int
    weight: int
    needs: Amounts


@dataclass
class Mix:
    workers: list[Amounts]
    jobs: list[Job]

    def value_of(self, job: Job) -> float:
        totals = map(sum, zip(*self.workers, strict=True))
        return job.weight * sum(n / total for n, total in zip(job.needs, totals, strict=True) if n)


def make_mix(seed: int) -> Mix:
    """Demand runs from about half of the cpus to four times as many."""
    dice = random.Random(seed)
    workers = []
    for number in range(dice.randint(4, 24)):
        cpus = dice.choice([8, 16, 24, 32, 48, 64, 128])
        gpus = dice.choice([1, 2, 4, 8]) if number == 0 or dice.random() < 0.35 else 0
        workers.append((cpus, cpus * dice.choice([2, 4, 8]), gpus))
    dice.shuffle(workers)

    shapes = dice.randint(4, 16)
    cpus_per_shape = sum(worker[0] for worker in workers) * 2 ** dice.uniform(-1, 2) / shapes
    jobs = []
    for _ in range(shapes):
        cpus = dice.choice([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])
        memory = max(1, round(cpus * 2 ** dice.uniform(-1, 3.5)))
        gpus = dice.choice([1, 1, 2, 4]) if dice.random() < 0.3 else 0
        tasks = max(1, round(cpus_per_shape / cpus * dice.uniform(0.3, 1.7)))
        jobs.append(Job(tasks, dice.choice([1, 1, 1, 1, 2, 3]), (cpus, memory, gpus)))
    return Mix(workers, jobs)


def value_placed(mix: Mix, placement: Placement) -> float:
    for number, worker in enumerate(mix.workers):
        here = [(mix.jobs[job], tasks) for (job, w), tasks in placement.items() if w == number]
        if any(sum(j.needs[r] * tasks for j, tasks in here) > worker[r] for r in range(3)):
            sys.exit(f"worker {number} is overfilled in {mix}")
    for number, job in enumerate(mix.jobs):
        if sum(tasks for (j, _), tasks in placement.items() if j == number) > job.tasks:
            sys.exit(f"job {number} got too many tasks in {mix}")
    return sum(mix.value_of(mix.jobs[job]) * tasks for (job, _), tasks in placement.items())


def plan(program: Path, mixes: list[Mix]) -> Iterator[tuple[float, float]]:
    """The value and the seconds for each mix."""
    lines = []
    for mix in mixes:
        lines += ["worker {} {} {}".format(*worker) for worker in mix.workers]
        lines += ["job {} {} {} {} {}".format(j.tasks, j.weight, *j.needs) for j in mix.jobs]
        lines.append("plan")
    output = subprocess.check_output(program, input="\n".join(lines), text=True)
    for mix, line in zip(mixes, output.splitlines(), strict=True):
        seconds, *words = line.split()
        numbers = list(map(int, words))
        placement: Placement = {}
        for job, worker, tasks in zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True):
            placement[job - 1, worker - 1] = placement.get((job - 1, worker - 1), 0) + tasks
        yield value_placed(mix, placement), float(seconds)


def solve(mix: Mix) -> tuple[float, float, bool]:
    """A value that no placement exceeds, the seconds, and whether it is proven to be reached."""
    model = highspy.Highs()
    model.silent()
    model.setOptionValue("time_limit", SECONDS_PER_SOLVE)
    counts = [[model.addIntegral(ub=job.tasks) for _ in mix.workers] for job in mix.jobs]
    for job, row in zip(mix.jobs, counts, strict=True):
        model.addConstr(model.qsum(row) <= job.tasks)
    for number, worker in enumerate(mix.workers):
        for resource, amount in enumerate(worker):
            terms = zip(mix.jobs, counts, strict=True)
            model.addConstr(
                model.qsum(j.needs[resource] * row[number] for j, row in terms) <= amount
            )
    terms = zip(mix.jobs, counts, strict=True)
    objective = model.qsum(mix.value_of(job) * count for job, row in terms for count in row)
    start = time.monotonic()
    model.maximize(objective)
    seconds = time.monotonic() - start
    is_optimal = model.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return model.getInfo().mip_dual_bound, seconds, is_optimal


def packing(program: Path) -> Iterator[Row]:
    mixes = [make_mix(seed) for seed in range(MIXES)]
    ours = list(plan(program.with_name("bench_pack"), mixes))
    theirs = [solve(mix) for mix in mixes]
    pairs = list(zip(ours, theirs, strict=True))
    shares = [100 * our[0] / their[0] for our, their in pairs]
    mean = statistics.mean(shares)
    yield Row(
        f"Value placed in {MIXES} mixes, % of the optimum",
        f"mean {mean:.1f}, worst {min(shares):.1f}",
        "mean 97 or more",
        mean >= 97,
    )
    speedup = sum(their[1] for their in theirs) / sum(our[1] for our in ours)
    median = statistics.median(their[1] / our[1] for our, their in pairs)
    yield Row(
        "HiGHS's time over the planner's",
        f"{speedup:.0f} in all, median {median:.0f}",
        "over 100 in all",
        speedup > 100,
    )
    yield Row(
        f"Mixes that HiGHS did not finish in {SECONDS_PER_SOLVE:.0f} s",
        str(sum(not their[2] for their in theirs)),
    )
