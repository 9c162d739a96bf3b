"""Plain `mpirun` in a multi-node task, with both MPIs, on test hosts and inside Slurm."""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, ROOT, eventually, is_alive
from lab.mpirun import HARMLESS_WARNING
from lab.nodes import (
    LAB_SETTINGS,
    ancestors_of,
    await_death,
    finish_task,
    run_task,
    staff,
    start_task,
)
from lab.queues import FAST, add_queue

FLAVOURS = ("openmpi", "mpich")


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """By flavour, the line that runs roll_call.c."""
    if missing := [name for name in FLAVOURS if not shutil.which(f"mpicc.{name}")]:
        assert not os.environ.get("CI"), f"CI must have {missing}"
        pytest.skip("needs Open MPI and MPICH from apt")
    directory = tmp_path_factory.mktemp("ranks")
    for name in FLAVOURS:
        source = ROOT / "tests/lab/ranks/roll_call.c"
        subprocess.run([f"mpicc.{name}", source, "-o", directory / name], check=True)
    return {name: f"mpirun.{name} {directory / name}" for name in FLAVOURS}


def complaints(cluster):
    return [line for line in cluster.lines("stderr") if HARMLESS_WARNING not in line]


def await_ranks(cluster, count):
    eventually(lambda: len(cluster.lines("pids")) >= count or complaints(cluster))
    assert complaints(cluster) == []
    return [int(pid) for pid in cluster.lines("pids")]


def clear_up(cluster):
    """Once no process is left that could write."""
    eventually(lambda: "multinode" not in cluster.run("worker", "info", "all").stdout)
    for name in ("pids", "stderr", "go"):
        (cluster.work / name).unlink(missing_ok=True)


def cancel_ranks(cluster, command, count):
    job = start_task(cluster, command)
    ranks = await_ranks(cluster, count)
    assert all(map(is_alive, ranks))
    cluster.run("job", "cancel", job)
    await_death(ranks)
    clear_up(cluster)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_ranks_fill_the_nodes_and_outlive_the_server(commands, make_lab, cluster, flavour):
    lab = make_lab(hosts=2, rails=1)
    workers = staff(cluster, lab, cpus=2)
    job = start_task(cluster, commands[flavour])
    ranks = await_ranks(cluster, 4)
    assert [sum(each.pid in ancestors_of(rank) for rank in ranks) for each in workers] == [2, 2]

    cluster.end_server()
    cluster.start_server()
    eventually(lambda: cluster.worker_states() == ["running"] * 2)
    (cluster.work / "go").touch()
    lines = sorted(finish_task(cluster, job))
    assert lines == ["0 of 4 on h1", "1 of 4 on h1", "2 of 4 on h2", "3 of 4 on h2"]
    assert len(cluster.lines("pids")) == 4


def test_cancelling_leaves_no_rank(commands, make_lab, cluster):
    staff(cluster, make_lab(hosts=2, rails=1), cpus=1)
    # Without tree spawning, Open MPI's daemon detaches itself.
    detached = "OMPI_MCA_plm_rsh_no_tree_spawn=1 " + commands["openmpi"]
    for command in (*commands.values(), detached):
        cancel_ranks(cluster, command, 2)


def test_daemons_start_daemons_and_a_host_file_still_works(commands, make_lab, cluster):
    staff(cluster, make_lab(hosts=4, rails=1), cpus=1)
    chain = "mpirun.openmpi --mca routed_radix 1 hostname"
    script = f'{chain} && mpirun.openmpi --hostfile "$HQ_NODE_FILE" -N 1 hostname'
    assert Counter(run_task(cluster, script, nodes=4)) == {f"h{host}": 2 for host in range(1, 5)}


def test_a_command_outlives_its_connections(lab, cluster):
    staff(cluster, lab, cpus=1)
    remote = "hostname; until [ -e go ]; do sleep 0.02; done; echo done"
    job = start_task(cluster, f"\"$HQ\" task exec h2 -- '{remote}'")
    cluster.await_lines("stdout", 1)
    assert sum(lab.reset(2, rail) for rail in lab.rails) >= 2
    lab.cut(2, 1)
    (cluster.work / "go").touch()
    assert finish_task(cluster, job) == ["h2", "done"]


def slurm_node_of(rank):
    """Not by the rank's own variables, which mpirun may have copied from the first node."""
    shepherd = next(
        pid
        for pid in ancestors_of(rank)
        if Path(f"/proc/{pid}/comm").read_text() == "tl-shepherd\n"
    )
    return Path(f"/proc/{shepherd}/environ").read_text().partition("SLURMD_NODENAME=")[2][:2]


@pytest.mark.parametrize("allocated", [2, 3])
def test_inside_slurm_ranks_keep_to_the_tasks_nodes(commands, make_slurm, cluster, allocated):
    slurm = make_slurm(nodes=allocated)
    cluster.env |= LAB_SETTINGS | {"TMPDIR": str(cluster.base)}
    cluster.start_server()
    slurm.sbatch(f"srun {PROGRAM} worker start --cpus=2", f"--nodes={allocated}")
    eventually(lambda: cluster.worker_states() == ["running"] * allocated)

    for command in commands.values():
        job = start_task(cluster, command)
        ranks = await_ranks(cluster, 4)
        assert list(Counter(map(slurm_node_of, ranks)).values()) == [2, 2]
        (cluster.work / "go").touch()
        assert sorted(finish_task(cluster, job)) == [f"{rank} of 4 on h1" for rank in range(4)]
        assert complaints(cluster) == []
        clear_up(cluster)
        if allocated == 2:
            cancel_ranks(cluster, command, 4)
    assert len(slurm.queue()) == 1


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_ranks_in_a_queues_allocation_run_again_when_a_node_goes(commands, slurm, cluster, flavour):
    cluster.env |= LAB_SETTINGS | FAST | {"TMPDIR": str(cluster.base)}
    cluster.start_server()
    add_queue(cluster, "slurm", "--max-workers-per-alloc=2", "--cpus=1")
    job = start_task(cluster, commands[flavour])
    ranks = await_ranks(cluster, 2)
    assert set(map(slurm_node_of, ranks)) == {"n1", "n2"}

    cluster.run("worker", "stop", cluster.tasks(job)[0]["workers"][1])
    await_death(ranks)
    eventually(lambda: len(cluster.lines("pids")) == 4, 60)
    (cluster.work / "go").touch()
    assert cluster.wait(job) == {"finished": 1}
    eventually(lambda: not slurm.queue())


def test_ranks_have_their_own_nodes_variables(commands, make_lab, cluster):
    staff(cluster, make_lab(hosts=2, rails=1), cpus=1)
    for flavour in FLAVOURS:
        script = f"MINE=x mpirun.{flavour} sh -c 'echo $TOWLINE_NODE_RANK $MINE'"
        assert sorted(run_task(cluster, script, nodes=2)) == ["0 x", "1 x"]
