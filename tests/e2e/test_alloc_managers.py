"""Allocation queues on a real Slurm, and the same on a fake PBS."""

import os
import signal
import time
from collections import Counter

import pytest
from lab.cluster import eventually, is_alive, parse_record
from lab.queues import FAST, add_queue, events, install, queue, statuses

TOOLS = {"slurm": ("sbatch", "scancel"), "pbs": ("qsub", "qdel")}


@pytest.fixture(params=["slurm", "pbs"])
def manager(request, cluster):
    cluster.env |= FAST
    if request.param == "slurm":
        manager = request.getfixturevalue("make_slurm")(cpus=1, config="MessageTimeout=2\n")
    else:
        manager = request.getfixturevalue("pbs")
    manager.name = request.param
    manager.submit, manager.cancel = TOOLS[request.param]
    install(cluster, **{manager.submit: 'real "$@"'})
    cluster.start_server()
    return manager


def start_array(cluster, manager):
    """A thousand tasks, which stall after 300 until the file `go` exists."""
    add_queue(cluster, manager.name, "--backlog=2", "--max-worker-count=2")
    script = (
        "[ $HQ_TASK_ID -le 300 ] || until [ -e go ]; do sleep 0.05; done; echo $HQ_TASK_ID >>ran"
    )
    job = cluster.submit_script(script, "--array=1-1000", "--crash-limit=1")
    eventually(lambda: len(cluster.lines("ran")) > 200 and len(cluster.json("worker", "list")) == 2)
    eventually(lambda: cluster.counts(job).get("running") == 4)
    return job


def finish_array(cluster, manager, job):
    (cluster.work / "go").touch()
    assert cluster.wait(job) == {"finished": 1000}
    assert set(cluster.lines("ran")) == {str(task) for task in range(1, 1001)}
    results = Counter(each["task"] for each in events(cluster) if each["type"] == "task-finished")
    assert results == dict.fromkeys(range(1, 1001), 1)
    eventually(lambda: not manager.queue())
    eventually(lambda: set(statuses(cluster)) <= {"finished", "failed"})


def test_an_array_gets_allocations_and_leaves_none(cluster, manager):
    finish_array(cluster, manager, start_array(cluster, manager))
    assert statuses(cluster) == ["finished", "finished"]
    assert len(cluster.lines("ran")) == 1000
    for worker in cluster.json("worker", "list", "--all"):
        assert worker["state"] == "idle_timeout"
        assert worker["allocation"]["id"] in manager.queue("--states=all")
    assert queue(cluster)["known_worker_resources"] is not None


def test_a_canceled_allocation_is_replaced_and_costs_its_tasks_nothing(cluster, manager):
    job = start_array(cluster, manager)
    manager.run(manager.cancel, min(manager.queue()))
    eventually(lambda: sorted(statuses(cluster)) == ["failed", "running", "running"])
    finish_array(cluster, manager, job)


def test_work_goes_on_while_the_controller_is_down(cluster, manager):
    job = start_array(cluster, manager)
    manager.stop_controller()
    cluster.run("alloc", "edit", 1, "--max-worker-count=3")
    eventually(lambda: "failed" in (now := queue(cluster))["status"] and now["next_try_at"])
    assert "con" in queue(cluster)["last_error"].lower()
    assert statuses(cluster) == ["running", "running"]
    manager.start_controller()
    eventually(lambda: statuses(cluster) == ["running", "running", "queued"], 60)
    finish_array(cluster, manager, job)
    assert len(cluster.lines("ran")) == 1000


def test_a_restarted_server_adopts_its_allocations(cluster, manager):
    job = start_array(cluster, manager)
    cluster.run("alloc", "edit", 1, "--max-worker-count=3")
    eventually(lambda: statuses(cluster) == ["running", "running", "queued"])
    cluster.end_server()
    cluster.start_server()
    cluster.run("worker", "wait", 2)
    assert statuses(cluster) == ["running", "running", "queued"]
    finish_array(cluster, manager, job)
    assert len(manager.queue("--states=all")) == 3
    assert len(cluster.lines("ran")) == 1000


@pytest.mark.parametrize("loss", ["timeout", "crash"])
def test_a_submission_whose_reply_is_lost_is_found(cluster, manager, loss):
    after = {"timeout": "echo Socket timed out >&2; exit 1", "crash": "exec sleep 100"}[loss]
    install(
        cluster, **{manager.submit: f'real "$@" >/dev/null; echo $$ >>"$work/submitted"; {after}'}
    )
    add_queue(cluster, manager.name)
    job = cluster.submit_script("true")
    (pid,) = cluster.await_lines("submitted", 1)
    if loss == "crash":
        cluster.end_server()
        eventually(lambda: not is_alive(pid))
        cluster.start_server()
    assert cluster.wait(job) == {"finished": 1}
    eventually(lambda: statuses(cluster) == ["finished"])
    (allocation,) = cluster.json("alloc", "info", 1)
    assert list(manager.queue("--states=all")) == [allocation["id"]]
    folder = cluster.dir / "001/autoalloc/1/001"
    assert (folder / "jobid").read_text() == allocation["id"]
    assert not (folder / "error").exists()


def test_a_chain_of_ten_tasks_gets_one_allocation(cluster, manager):
    add_queue(cluster, manager.name, "--backlog=4", "--max-workers-per-alloc=2")
    tasks = (
        f'[[task]]\nid = {id}\ncommand = ["sleep", "0.2"]\ndeps = {[id - 1] if id else []}\n'
        for id in range(10)
    )
    assert cluster.wait(cluster.submit_file("".join(tasks))) == {"finished": 10}
    assert [each["target_worker_count"] for each in cluster.json("alloc", "info", 1)] == [1]
    assert len(manager.queue("--states=all")) == 1


def test_a_multi_node_task_gets_its_nodes_and_each_runs_the_commands(cluster, manager):
    note = f'echo "it\'s {{}}" >>"{cluster.work}/commands"'
    add_queue(
        cluster,
        manager.name,
        "--max-workers-per-alloc=2",
        '--name=a "b" $c\'s 5%sample',
        f"--worker-start-cmd={note.format('start')}",
        "--worker-wrap-cmd=env WRAPPED='x y'",
        f"--worker-stop-cmd={note.format('stop')}; echo bye",
    )
    job = cluster.submit("--nodes=2", "sh", "-c", 'echo "$WRAPPED"; wc -l <"$HQ_NODE_FILE"')
    assert cluster.output(job) == "x y\n2\n"
    eventually(lambda: not manager.queue())
    assert cluster.lines("commands") == ["it's start"] * 2 + ["it's stop"] * 2
    (allocation,) = cluster.json("alloc", "info", 1)
    assert allocation["target_worker_count"] == 2
    assert cluster.run("alloc", "log", allocation["id"], "stdout").stdout.count("bye\n") == 2


def test_broken_nodes_protect_the_queue_until_it_is_resumed(cluster, manager):
    add_queue(cluster, manager.name, f"--worker-start-cmd=ls {cluster.work}/module")
    job = cluster.submit_script("true")
    eventually(lambda: queue(cluster)["is_protected"])
    cluster.end_server()
    cluster.start_server()
    assert statuses(cluster) == ["failed"] * 3
    last = cluster.json("alloc", "info", 1)[-1]["id"]
    info = cluster.run("alloc", "info", 1).stdout
    assert (
        "it is protected: 3 allocations in a row ended before their workers had registered" in info
    )
    assert f"`towline alloc log {last} stderr`" in info
    assert "Next try: " in info
    assert "module" in cluster.run("alloc", "log", last, "stderr").stdout

    (cluster.work / "module").touch()
    cluster.run("alloc", "resume", 1)
    eventually(lambda: cluster.counts(job) == {"finished": 1})
    assert len(manager.queue("--states=all")) == 4


def test_a_dry_run_leaves_nothing_and_stopping_cancels_all(cluster, manager):
    flags = ["--time-limit=10m", "--cpus=2", "--backlog=3", "--"]
    wrong = {"slurm": ["-p", "none"], "pbs": ["-q", "none"]}[manager.name]
    refusal = cluster.run("alloc", "add", manager.name, *flags, *wrong, status=1).stderr
    assert {"slurm": "invalid partition", "pbs": "Unknown queue"}[manager.name] in refusal
    assert " ".join(wrong) in cluster.run(refusal.split()[-1], program="cat").stdout
    assert cluster.json("alloc", "list") == []

    added = cluster.run("alloc", "add", manager.name, *flags)
    assert (added.stdout, "queue 1 " in added.stderr) == ("", True)
    assert len(manager.queue("--states=all")) == 1
    eventually(lambda: not manager.queue())

    cluster.submit_script("sleep 100", "--array=1-100")
    eventually(lambda: Counter(statuses(cluster)) == {"running": 2, "queued": 3})
    assert "--force" in cluster.run("alloc", "remove", 1, status=1).stderr
    cluster.run("server", "stop")
    assert "PENDING" not in manager.queue().values()
    eventually(lambda: not manager.queue())


def test_preemption_costs_a_task_nothing(cluster, make_slurm):
    slurm = make_slurm(
        nodes=1,
        config="PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
        "PartitionName=urgent Nodes=n1 PriorityTier=9\n",
    )
    cluster.start_server(env=FAST | {"SQUEUE_PARTITION": "urgent"})
    add_queue(cluster, "slurm", "--", "--exclusive")
    job = cluster.submit_script(
        "echo >>runs; [ $HQ_INSTANCE_ID = 1 ] || sleep 100", "--crash-limit=1"
    )
    cluster.await_lines("runs", 1)
    slurm.sbatch("true", "--partition=urgent", "--exclusive", "--output=/dev/null")
    assert cluster.wait(job) == {"finished": 1}
    eventually(lambda: cluster.json("alloc", "info", 1)[0]["remark"] == "PREEMPTED")
    assert statuses(cluster)[0] == "finished"


def test_a_task_that_exits_well_on_the_managers_signal_has_not_finished(cluster, pbs):
    cluster.start_server(env=FAST)
    add_queue(cluster, "pbs")
    # After ten seconds its end is doubted for the longest time.
    script = "trap 'kill $!; exit 0' TERM; [ -e pids ] || sleep 10; sleep 99 & echo $$ >>pids; wait"
    job = cluster.submit_script(script)
    (pid,) = cluster.await_lines("pids", 1)
    worker = parse_record(cluster.run("worker", "info", 1).stdout)["Process pid"]
    os.kill(int(pid), signal.SIGTERM)
    eventually(lambda: not is_alive(pid))
    time.sleep(0.05)
    os.kill(int(worker), signal.SIGTERM)
    cluster.await_lines("pids", 2)
    assert cluster.counts(job) == {"running": 1}


def test_a_suspended_allocation_carries_on_where_it_was(cluster, slurm):
    cluster.start_server(env=FAST)
    add_queue(cluster, "slurm", "--name=a\\b 5%j", "--", "--time=5")
    job = cluster.submit_script("echo >>runs; until [ -e go ]; do sleep 0.05; done")
    cluster.await_lines("runs", 1)
    (worker,) = cluster.json("worker", "list")
    assert 200 < worker["configuration"]["time_limit"] <= 300, "it must ask how long it really has"
    (id,) = slurm.queue()
    cluster.run("alloc", "log", id, "stderr")
    slurm.run("scontrol", "suspend", id)
    eventually(lambda: f"allocation {id} is SUSPENDED" in queue(cluster)["status"])
    slurm.run("scontrol", "resume", id)
    (cluster.work / "go").touch()
    assert cluster.wait(job) == {"finished": 1}
    assert len(cluster.lines("runs")) == 1


def test_a_node_that_never_gets_a_worker_protects_the_queue(cluster, slurm):
    cluster.start_server(env=FAST)
    flags = ("-m2", "--idle-timeout=500ms", "--worker-start-cmd=[ $SLURMD_NODENAME = n1 ]")
    add_queue(cluster, "slurm", *flags)
    cluster.submit_script("true", "--nodes=2")
    eventually(lambda: queue(cluster)["is_protected"], 60)
    assert "only 1 of 2 workers registered" in queue(cluster)["last_error"]


def test_a_lost_reply_is_resolved_where_squeue_is_withheld(cluster, slurm):
    install(cluster, squeue="exit 1", sbatch='real "$@"; echo Socket timed out >&2; exit 1')
    cluster.start_server(env=FAST)
    add_queue(cluster, "slurm")
    assert cluster.wait(cluster.submit_script("true")) == {"finished": 1}
    eventually(lambda: statuses(cluster) == ["finished"])


def test_a_pbs_without_history_has_its_jobs_written_off(cluster, pbs):
    pbs.nodes, pbs.keeps_history = 0, False
    cluster.start_server(env=FAST)
    add_queue(cluster, "pbs")
    cluster.submit_script("true")
    eventually(lambda: statuses(cluster) == ["queued"])
    pbs.run("qdel", *pbs.queue())
    eventually(lambda: statuses(cluster) == ["failed", "queued"])
    assert "failed (PBS no longer knows it)" in cluster.run("alloc", "info", 1).stdout
