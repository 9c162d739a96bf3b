"""No process is left behind, and no task holds up another."""

import os
import resource
import signal

import pytest
from lab.cluster import children_of, eventually, is_alive

# Four processes that do their best to survive: deaf to signals, detached, orphaned and stopped.
STUBBORN = """
trap '' INT TERM HUP
echo $$ >> pids
setsid sh -c 'echo $$ >> pids; exec sleep 1000' &
(setsid env -i sh -c 'echo $$ >> pids; exec sleep 1000' &)
sh -c 'echo $$ >> pids; kill -STOP $$' &
"""


def start_stubborn_task(cluster, *flags):
    job = cluster.submit_script(f"[ $HQ_INSTANCE_ID = 0 ] || exit 0\n{STUBBORN}\nwait", *flags)
    pids = cluster.await_lines("pids", 4)
    eventually(lambda: cluster.counts(job) == {"running": 1})
    return job, pids


def none_alive(pids):
    return not any(map(is_alive, pids))


def helpers_of(worker):
    (keeper,) = children_of(worker.pid)
    return keeper, children_of(keeper)


def test_a_cancel_ends_the_whole_tree_before_its_cpus_are_used_again(staffed):
    job, pids = start_stubborn_task(staffed, "--cpus=all")
    after = staffed.submit_script("for pid in $(cat pids); do ! kill -0 $pid || exit 1; done")
    staffed.run("job", "cancel", job)
    assert staffed.counts(job) == {"canceled": 1}
    assert staffed.wait(after) == {"finished": 1}
    assert none_alive(pids)


def test_a_cancel_spares_the_other_tasks(staffed):
    staffed.submit_script("(setsid sh -c 'echo $$ >> other; exec sleep 1000' &); sleep 1000")
    (other,) = staffed.await_lines("other", 1)
    job, pids = start_stubborn_task(staffed)
    staffed.run("job", "cancel", job)
    eventually(lambda: none_alive(pids))
    assert is_alive(other)


def test_a_canceled_task_gets_sigint_first(staffed):
    script = "trap 'echo saved >> log; exit' INT; echo ready >> log; while :; do sleep 0.02; done"
    job = staffed.submit_script(script)
    staffed.await_lines("log", 1)
    staffed.run("job", "cancel", job)
    assert staffed.await_lines("log", 2) == ["ready", "saved"]


def test_what_a_finished_task_leaves_behind_is_ended(staffed):
    job = staffed.submit_script(STUBBORN + "until [ $(wc -l < pids) = 4 ]; do sleep 0.02; done")
    assert staffed.wait(job) == {"finished": 1}
    assert none_alive(staffed.lines("pids"))


@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_workers_tasks_die_with_it_and_run_elsewhere(staffed, by):
    job, pids = start_stubborn_task(staffed)
    keeper, shepherds = helpers_of(staffed.worker)
    staffed.start_worker()
    staffed.worker.send_signal(by)
    assert staffed.wait(job) == {"finished": 1}
    assert none_alive(pids)
    assert staffed.tasks(job)[0]["worker"] == 2
    assert staffed.worker.wait(30) == (-by if by == signal.SIGKILL else 0)
    assert staffed.worker_states() == ["connection_lost", "running"]
    eventually(lambda: none_alive([keeper, *shepherds]))


def test_the_keeper_reports_a_death_on_another_machine(served, own_namespaces):
    # Under another hostname, its pids prove nothing to the server.
    elsewhere = [*own_namespaces, "--uts", "sh", "-c", 'hostname far && exec "$0" "$@"']
    worker = served.start_worker(prefix=elsewhere)
    job, pids = start_stubborn_task(served)
    served.start_worker()
    worker.kill()
    assert served.wait(job) == {"finished": 1}
    assert none_alive(pids)
    assert served.json("worker", "info", "1")[0]["configuration"]["hostname"] == "far"


def test_tasks_die_when_worker_and_keeper_are_killed_together(staffed):
    job, pids = start_stubborn_task(staffed)
    keeper, _ = helpers_of(staffed.worker)
    os.kill(keeper, signal.SIGSTOP)
    staffed.worker.kill()
    os.kill(keeper, signal.SIGKILL)
    eventually(lambda: none_alive(pids))
    staffed.start_worker()
    assert staffed.wait(job) == {"finished": 1}


def test_a_worker_whose_keeper_is_killed_leaves_in_order(staffed):
    job, pids = start_stubborn_task(staffed)
    os.kill(helpers_of(staffed.worker)[0], signal.SIGKILL)
    assert staffed.worker.wait(30) == 1
    assert none_alive(pids)
    assert staffed.counts(job) == {"waiting": 1}


def test_a_task_that_kills_its_parent_fails_alone(staffed):
    job, pids = start_stubborn_task(staffed)
    (shepherd,) = helpers_of(staffed.worker)[1]
    os.kill(shepherd, signal.SIGKILL)
    assert staffed.wait(job) == {"failed": 1}
    eventually(lambda: none_alive(pids))
    assert staffed.wait(staffed.submit("true")) == {"finished": 1}


def test_a_task_that_keeps_losing_workers_fails(served):
    job = served.submit_script("echo >> ran; exec sleep 1000", "--crash-limit=2")
    for attempt in (1, 2):
        worker = served.start_worker()
        served.await_lines("ran", attempt)
        eventually(lambda: served.counts(job) == {"running": 1})
        worker.kill()
        eventually(lambda: served.counts(job) != {"running": 1})
    assert "lost 2 workers" in served.tasks(job)[0]["error"]


def test_a_task_that_blocks_on_opening_its_output_holds_up_nothing(staffed):
    os.mkfifo(staffed.work / "fifo")
    blocked = staffed.submit("--stdout=fifo", "echo", "through")
    doomed = staffed.submit("--stdout=fifo", "--time-limit=200ms", "true")
    assert staffed.wait(doomed) == {"failed": 1}
    assert staffed.wait(staffed.submit_script("true", "--array=1-300")) == {"finished": 300}
    assert staffed.counts(blocked) == {"running": 1}
    assert (staffed.work / "fifo").read_text() == "through\n"
    assert staffed.wait(blocked) == {"finished": 1}


@pytest.mark.parametrize("on_term", ["-", "'exit 0'"])
def test_tasks_that_are_signalled_just_before_their_worker_run_again(staffed, on_term):
    script = f"trap {on_term} TERM; echo $$ >> pids; sleep 1000 & wait"
    job = staffed.submit_script(script, "--array=1-2")
    pids = staffed.await_lines("pids", 2)
    keeper, shepherds = helpers_of(staffed.worker)
    for pid in [keeper, *shepherds, *pids]:  # As Slurm does at a time limit.
        os.kill(int(pid), signal.SIGTERM)
    eventually(lambda: none_alive(pids))
    staffed.worker.terminate()
    assert staffed.worker.wait(30) == 0
    assert staffed.counts(job) == {"waiting": 2}


def test_a_machine_out_of_descriptors_delays_tasks_and_fails_none(served):
    worker = served.start_worker(cpus=24, prefix=["prlimit", "--nofile=24"])
    assert served.wait(served.submit_script("sleep 0.1", "--array=1-100")) == {"finished": 100}
    assert "Too many open files" in worker.log.read_text()


def test_a_task_that_finds_no_room_says_why_and_keeps_its_instance(staffed):
    limits = resource.prlimit(staffed.worker.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(staffed.worker.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    run = staffed.spawn("run", "echo", "instance %{INSTANCE_ID}")
    eventually(lambda: "no room for more tasks: cannot make a pipe" in run.log.read_text())
    resource.prlimit(staffed.worker.pid, resource.RLIMIT_NOFILE, limits)
    assert run.wait(30) == 0
    assert run.log.read_text().endswith("instance 0\n")
