"""The server ends, in each of its ways, and another takes over."""

import random
import signal
import socket
import time

import pytest
from lab.cluster import ROOT, eventually, is_alive

UNTIL_GO = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done"


def start_held_task(cluster):
    job = cluster.submit_script(UNTIL_GO)
    (pid,) = cluster.await_lines("pids", 1)
    eventually(lambda: cluster.counts(job) == {"running": 1})
    return job, pid


def finish_held_task(cluster, job, pid):
    assert is_alive(pid)
    (cluster.work / "go").touch()
    assert cluster.wait(job) == {"finished": 1}
    assert cluster.lines("pids") == [pid]


def start_campaign(cluster, worker_env=None, client_env=None):
    for _ in range(3):
        cluster.start_worker(env=worker_env)
    held = start_held_task(cluster)
    flags = ("--wait", "--array=1-5000", "--stdout=none", "--stderr=none")
    script = "echo $HQ_TASK_ID $HQ_INSTANCE_ID >> ran"
    return held, cluster.spawn("submit", *flags, "sh", "-c", script, env=client_env)


def check_campaign(cluster, held, waiter):
    assert waiter.wait(180) == 0
    assert waiter.log.read_text() == "Job submitted successfully, job ID: 2\n"
    assert sorted(cluster.lines("ran")) == sorted(f"{n} 0" for n in range(1, 5001))
    assert cluster.counts(2) == {"finished": 5000}
    finish_held_task(cluster, *held)
    assert [state in ("running", "reconnecting") for state in cluster.worker_states()] == [True] * 3


def test_ten_crashes_lose_and_repeat_nothing(served):
    held, waiter = start_campaign(served)
    moments = random.Random(2)
    for ran in sorted(moments.sample(range(1, 3500), 10)):
        served.await_lines("ran", ran)
        time.sleep(moments.uniform(0, 0.01))
        assert waiter.poll() is None
        served.end_server()
        served.start_server()
    check_campaign(served, held, waiter)


def test_resetting_every_connection_each_100_ms_loses_and_repeats_nothing(served, relay_to):
    workers, clients = (relay_to(role, reset_every=0.1) for role in ("worker", "client"))
    check_campaign(served, *start_campaign(served, workers.env, clients.env))
    assert workers.resets > 15
    assert clients.resets > 5


@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_the_next_server_adopts_the_workers(staffed, by):
    held = start_held_task(staffed)
    access = staffed.access()
    assert staffed.end_server(by) == (-by if by == signal.SIGKILL else 0)
    assert "resumes" in staffed.run("job", "list", status=1).stderr
    staffed.start_server()
    assert staffed.access() == access
    finish_held_task(staffed, *held)
    assert staffed.worker_states() == ["running"]


def test_results_are_held_while_no_server_runs(staffed):
    job, pid = start_held_task(staffed)
    waiter = staffed.spawn("job", "wait", job)
    staffed.run("job", "list")
    time.sleep(1)  # For the waiter to connect.
    staffed.end_server()
    (staffed.work / "go").touch()
    eventually(lambda: not is_alive(pid))
    staffed.start_server()
    assert waiter.wait(30) == 0
    assert (staffed.counts(job), staffed.lines("pids")) == ({"finished": 1}, [pid])


def test_workers_follow_the_server_to_another_port(staffed):
    held = start_held_task(staffed)
    before = staffed.access()["worker"]
    staffed.end_server()
    with socket.create_server(("127.0.0.1", before["port"])):
        staffed.start_server()
        after = staffed.access()["worker"]
        assert (after["port"] != before["port"], after["secret_key"]) == (
            True,
            before["secret_key"],
        )
        finish_held_task(staffed, *held)


def test_server_restart(cluster):
    cluster.start_server("--fresh")
    cluster.start_worker()
    held = start_held_task(cluster)
    before = cluster.json("server", "info")
    cluster.run("server", "restart")
    after = cluster.json("server", "info")
    assert after.pop("start_date") > before.pop("start_date")
    assert after == before
    finish_held_task(cluster, *held)


def test_nohup_is_honoured(cluster):
    server = cluster.start_server(prefix=["nohup"])
    server.send_signal(signal.SIGHUP)
    assert cluster.submit("true") == 1


@pytest.mark.parametrize("by_signal", [False, True])
def test_stopping_ends_the_run(staffed, by_signal):
    waiter = staffed.spawn("submit", "--wait", "sh", "-c", UNTIL_GO)
    (pid,) = staffed.await_lines("pids", 1)
    eventually(lambda: "job ID" in waiter.log.read_text())
    uid = staffed.access()["server_uid"]
    if by_signal:
        staffed.server.send_signal(signal.SIGINT)
    else:
        staffed.run("server", "stop")
    assert (staffed.server.wait(30), staffed.worker.wait(30), waiter.wait(30)) == (0, 1, 1)
    assert not is_alive(pid)
    assert not (staffed.dir / "hq-current").is_symlink()
    assert "--resume" in staffed.run("job", "list", status=1).stderr

    staffed.start_server()
    assert staffed.json("job", "list", "--all") == []
    assert staffed.access()["server_uid"] != uid


@pytest.mark.parametrize("flag", ["--resume", "--journal=own.journal"])
def test_a_stopped_run_can_be_resumed(cluster, flag):
    cluster.start_server(flag)
    cluster.start_worker()
    done = cluster.submit("--wait", "true")
    job = cluster.submit_script(
        "echo $HQ_INSTANCE_ID >> ran; [ $HQ_INSTANCE_ID = 1 ] || sleep 1000"
    )
    cluster.await_lines("ran", 1)
    cluster.run("server", "stop")

    cluster.start_server(flag)
    assert (cluster.counts(done), cluster.counts(job)) == ({"finished": 1}, {"waiting": 1})
    cluster.start_worker()
    assert (cluster.wait(job), cluster.lines("ran")) == ({"finished": 1}, ["0", "1"])


def test_a_crashed_run_remembers_where_its_journal_is(cluster):
    cluster.start_server("--journal=own.journal")
    cluster.submit("true")
    cluster.end_server()
    cluster.start_server()
    assert cluster.json("server", "info")["journal_path"] == str(cluster.work / "own.journal")
    assert cluster.counts(1) == {"waiting": 1}


def test_fresh_overrides_a_resume_and_ends_the_old_workers(staffed):
    _, pid = start_held_task(staffed)
    old_journal = staffed.journal()
    staffed.end_server()
    staffed.start_server("--fresh")
    assert staffed.worker.wait(30) == 1
    assert not is_alive(pid)
    assert (staffed.json("job", "list", "--all"), staffed.worker_states()) == ([], [])
    assert old_journal.stat().st_size > 0


def test_a_worker_that_can_start_no_thread_still_comes_back(served):
    full = served.work / "full"
    shim = ROOT / "build/release/tests/libno_threads.so"
    served.start_worker(env={"LD_PRELOAD": str(shim), "NO_THREADS_WHILE_THERE_IS": str(full)})
    held = start_held_task(served)
    full.touch()
    waiting = served.submit("true")  # Its shepherd needs a thread too.
    eventually(lambda: "no room" in (served.json("job", "info", waiting)[0]["waits_for"] or ""))
    served.end_server()
    served.start_server()
    finish_held_task(served, *held)
    assert served.wait(waiting) == {"finished": 1}
