"""The folders of examples/, copied and run as its README says. test_install.py builds `link`."""

import csv
import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, ROOT, eventually
from lab.gpus import Gpus, zone_where
from lab.nodes import staff
from lab.queues import FAST

EXAMPLES = ROOT / "examples"


def run_example(cluster, name, command="./run.sh", env=None):
    shutil.copytree(EXAMPLES / name, cluster.work, dirs_exist_ok=True)
    # So that `python3` is the one that the package was built for.
    cluster.env["PATH"] = f"{Path(sys.executable).parent}:{cluster.env['PATH']}"
    return cluster.shell(command, env=env).stdout


def test_the_readme_lists_every_example():
    listed = re.findall(r"^\| \[(.+?)\]", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(each.name for each in EXAMPLES.iterdir() if each.is_dir())


def test_the_sweep_finds_that_drag_favours_a_lower_angle(cluster):
    run_example(cluster, "sweep")
    rows = list(csv.DictReader(cluster.lines("results.csv")))
    metres = {(row["drag"], row["angle"]): float(row["metres"]) for row in rows}
    assert len(rows) == len(metres) == 12
    assert metres["0", "45"] == pytest.approx(30**2 / 9.81, abs=0.02)
    assert metres["0.05", "35"] > metres["0.05", "45"]


def test_the_python_map_finds_the_longest_chain(cluster):
    printed = run_example(cluster, "python-map", "python3 collatz.py 10000")
    assert printed == "6171 takes 261 steps\n"
    assert cluster.counts(1) == {"finished": 10}


def test_the_graph_reports_on_the_primes(staffed):
    assert run_example(staffed, "graph").endswith("1229 primes\n205 twin pairs\n")
    assert staffed.counts(1) == {"finished": 4}


def test_the_slurm_campaign_gives_its_allocations_back(cluster, slurm):
    cluster.env |= FAST
    size = {"CPUS": "2", "TASKS": "12"}
    printed = run_example(cluster, "slurm", "./run.sh --partition=main", size)
    assert float(printed.rpartition("mean squared distance:")[2]) == pytest.approx(100, rel=0.05)
    assert len({each.read_text() for each in (cluster.work / "results").iterdir()}) == 12
    assert list((cluster.work / "logs").iterdir()) == []
    eventually(lambda: not slurm.queue())
    cluster.run("--server-dir=server", "server", "info", status=1)


def test_the_mpi_job_spans_two_hosts(make_lab, cluster):
    if not shutil.which("mpicc"):
        assert not os.environ.get("CI"), "CI must have an MPI"
        pytest.skip("needs Open MPI or MPICH")
    staff(cluster, make_lab(hosts=2, rails=1), cpus=1)
    lines = sorted(run_example(cluster, "mpi").splitlines())
    assert lines == ["pi is 3.141592654", "rank 0 of 2 is on h1", "rank 1 of 2 is on h2"]


@pytest.fixture
def box(cluster):
    """A server, and a worker with one card."""
    gpus = Gpus(cluster.base / "gpus", PROGRAM, count=1)
    cluster.env |= gpus.env
    cluster.start_server()
    cluster.start_worker()
    (cluster.card,) = gpus.uuids
    return cluster


def test_the_gpu_job_waits_for_the_night(box):
    opens_at = time.time() + 5
    printed = run_example(box, "night-gpu", env=zone_where("23:00", 5))
    assert "23:00-07:00" in printed or time.time() > opens_at - 1
    assert box.wait(1) == {"finished": 1}
    assert time.time() > opens_at - 1
    assert box.lines("night-0.log") == [
        f"from epoch 0 on {box.card}",
        "after epoch 1000: y = 3.000 x + 1.000",
    ]


def test_the_gpu_job_goes_on_from_its_checkpoint(box):
    run_example(box, "night-gpu", env=zone_where("01:00", 0) | {"EPOCHS": str(10**9)})
    box.await_lines("night-0.log", 1)
    saved = box.run("lease", "run", "--class=foreground", "cat", "checkpoint.json").stdout
    epoch, _, _ = json.loads(saved)
    assert box.await_lines("night-1.log", 1) == [f"from epoch {epoch} on {box.card}"]
