"""Leases and tasks on the cards of a fake driver."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, children_of, eventually, is_alive, parse_list
from lab.gpus import GIB, Gpus, zone_where
from lab.leases import NOT_GRANTED, enqueue, states

SHOW = ("printenv", "CUDA_VISIBLE_DEVICES")


@pytest.fixture
def gpus(cluster):
    gpus = Gpus(cluster.base / "gpus", PROGRAM)
    cluster.env |= gpus.env
    return gpus


def open_box(cluster, *flags):
    cluster.start_server(*flags)
    cluster.worker = cluster.start_worker(cpus=4)
    eventually(lambda: set(states(cluster)) == {"free"})
    return cluster


@pytest.fixture
def box(cluster, gpus):
    return open_box(cluster)


def leases(cluster):
    return {each["id"]: each["state"] for each in cluster.json("lease", "list")}


def hold(cluster, *flags, script="true", **options):
    """A lease that has begun. Its command's pid is `child`."""
    name = f"pid{len(cluster.processes)}"
    script = f"{script}\necho $$ >{name}; exec sleep 1000"
    holder = cluster.spawn("lease", "run", *flags, "sh", "-c", script, **options)
    holder.child = int(cluster.await_lines(name, 1)[0])
    return holder


def test_it_needs_no_server_and_acts_as_its_command(cluster, gpus):
    script = 'cat; echo "$CUDA_VISIBLE_DEVICES $TOWLINE_GPUS $PWD" >&2; exit 3'
    ran = cluster.run("lease", "run", "sh", "-c", script, input="in", status=3)
    assert (ran.stdout, ran.stderr) == ("in", f"{gpus.uuids[0]} gpu0 {cluster.work}\n")
    cluster.run("lease", "run", "sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)
    assert "nonesuch" in cluster.run("lease", "run", "nonesuch", status=127).stderr
    eventually(lambda: states(cluster) == ["free", "free"])


def test_it_points_to_the_log_if_the_background_server_has_no_worker(cluster, gpus):
    env = {"TOWLINE_INTERFACES": "300.0.0.0/99"}  # Only its worker reads that.
    ran = cluster.run("lease", "run", "--wait=1s", "true", env=env, status=NOT_GRANTED)
    log = re.search(r"(\S+background.log) says why", ran.stderr)[1]
    assert "300.0.0.0/99" in Path(log).read_text()


def test_cards_go_by_any_name_and_in_the_order_named(box, gpus):
    for names in ("gpu1,gpu0", "1,0", "0000:a1:00.0,GPU-00aa", f"{gpus.uuids[1]},A0:00.0"):
        shown = box.run("lease", "run", "--gpu", names, *SHOW).stdout
        assert shown == f"{gpus.uuids[1]},{gpus.uuids[0]}\n"


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        (["--gpu=gpu7"], NOT_GRANTED, "there is no card gpu7, only gpu0, gpu1"),
        (["--gpu=gpu0,0"], NOT_GRANTED, "gpu0 is named twice"),
        (["--gpus=3"], NOT_GRANTED, "there are only 2 cards"),
        (["--gpu-mem=30G"], NOT_GRANTED, "there is no card with 30.0 GiB"),
        (["--window=7:00-9:00"], 2, "one looks like 23:00-07:00"),
        (["--window=23:00-07:00 Oslo"], 2, "is no time zone"),
        (["--window=23:00-07:00", "--pinned"], 1, "drop one of the two"),
        (["--gpu-mem=10"], 2, "has no unit"),
    ],
)
def test_what_can_never_be_granted_is_refused_at_once(box, flags, status, complaint):
    ran = box.run("lease", "run", "--wait=forever", *flags, "true", status=status)
    assert complaint in ran.stderr


def test_without_a_server_nothing_runs(box):
    box.end_server()
    assert "no server" in box.run("lease", "run", "touch", "ran", status=NOT_GRANTED).stderr
    assert not (box.work / "ran").exists()


def test_a_night_lease_outlasts_the_lease_wait_and_blocks_nobody(cluster, gpus):
    open_box(cluster, "--lease-wait=200ms")
    opens_at = time.time() + 8
    night = enqueue(cluster, "--gpus=2", "--window=23:00-07:00", *SHOW, env=zone_where("23:00", 8))
    assert "its window 23:00-07:00 is shut until" in night.log.read_text()
    day = hold(cluster, "--gpu=gpu1", "--class=batch")
    refused = cluster.run("lease", "run", "--gpu=gpu1", "--class=batch", "true", status=NOT_GRANTED)
    assert "not granted within 200ms, because gpu1 is used by lease 2" in refused.stderr
    assert night.poll() is None or time.time() > opens_at - 1

    assert night.wait(30) == 0
    assert time.time() > opens_at - 1
    assert night.log.read_text().endswith(",".join(gpus.uuids) + "\n")
    assert day.wait(30) == 128 + signal.SIGTERM
    assert "is drained, because lease 1 needs its card" in day.log.read_text()


@pytest.mark.parametrize("request_", ["--gpus=2", "--resource=gpus/nvidia=2"])
def test_a_foreground_lease_drains_a_task_which_later_finishes(box, gpus, request_):
    # The script goes at once, and its program takes a moment to save.
    program = (
        "trap 'sleep 1.5; echo saved >>runs; exit 0' TERM; echo began >>runs; sleep 100 & wait"
    )
    (box.work / "program").write_text(f"{gpus.allocation(20)}; {program}")
    job = box.submit_script(
        '[ "$HQ_INSTANCE_ID" = 1 ] || sh program; true', request_, "--crash-limit=1"
    )
    box.await_lines("runs", 1)
    eventually(lambda: box.json("gpu", "status")[0]["holders"][0]["used_bytes"] == 20 * GIB)
    box.run("lease", "run", "--class=foreground", "sh", "-c", "echo leased >>runs")
    assert box.lines("runs") == ["began", "saved", "leased"]
    assert box.wait(job) == {"finished": 1}


def test_a_closing_window_kills_what_ignores_it_and_the_task_waits_again(staffed):
    script = "trap '' TERM; echo $$ >pid; while sleep 0.1; do :; done"
    flags = ("--window=06:00-07:00", "--grace=1s")
    job = staffed.submit(*flags, "sh", "-c", script, env=zone_where("07:00", 5))
    (pid,) = staffed.await_lines("pid", 1)
    eventually(lambda: not is_alive(int(pid)))
    eventually(lambda: staffed.counts(job) == {"waiting": 1})
    assert "its window 06:00-07:00 is shut until" in staffed.run("job", "info", job).stdout


def test_a_lease_with_requeue_runs_again_and_a_pinned_one_is_left_alone(box):
    pinned = hold(box, "--gpu=gpu1", "--class=batch", "--pinned")
    again = hold(box, "--gpu=gpu0", "--requeue", script="echo >>runs")
    box.run("lease", "hold", "--gpus=2", "--wait=300ms", status=NOT_GRANTED)
    assert is_alive(again.child)
    assert "has gpu0" in box.run("lease", "hold", "--for=200ms").stderr
    box.await_lines("runs", 2)
    assert leases(box) == {1: "holding", 2: "holding"}
    assert box.json("lease", "why", 2)["requeues"] == 1
    assert is_alive(pinned.child)


def test_sizes_share_a_card_and_what_is_used_counts(box, gpus):
    hold(box, "--gpu=gpu0", "--gpu-mem=4G", script=gpus.allocation(10))
    eventually(lambda: box.json("gpu", "status")[0]["holders"][0]["used_bytes"] == 10 * GIB)
    box.run("lease", "run", "--gpu=gpu0", "--gpu-mem=15G", "--wait=0", "true", status=NOT_GRANTED)
    assert (
        box.run("lease", "run", "--gpu-mem=14G", "--wait=0", *SHOW).stdout.strip() == gpus.uuids[0]
    )


def test_memory_that_is_left_behind_is_named_and_keeps_the_card(box, gpus):
    script = f"setsid sleep 100 <&- >&- 2>&- & {gpus.allocation(1, pid='$!')}; echo $!"
    orphan = int(box.run("lease", "run", "--gpu=gpu0", "sh", "-c", script).stdout)
    try:
        waiter = enqueue(box, "--gpu=gpu0", "--class=foreground", "true")
        eventually(lambda: f"process {orphan}, which lease 1 has left" in waiter.log.read_text())
        assert is_alive(orphan)
    finally:
        os.kill(orphan, signal.SIGKILL)
    assert waiter.wait(30) == 0


def test_foreign_use_a_failed_poll_and_a_lost_card_are_not_free(box, gpus):
    with subprocess.Popen(
        ["sh", "-c", f"{gpus.allocation(2)}; read x"], stdin=subprocess.PIPE
    ) as other:
        gpus.fail(1, 999)
        eventually(lambda: states(box) == ["foreign", "unknown"])
        waiter = enqueue(box, "--class=foreground", *SHOW)
        assert f"foreign process {other.pid} (sh); gpu1 is in an unknown" in waiter.log.read_text()
        gpus.fail(1, 15)
        eventually(lambda: states(box) == ["foreign", "lost"])
        assert f"foreign pid {other.pid}" in parse_list(box.run("gpu", "status").stdout)[1][5]
        plain = box.submit("--resource=gpus/nvidia=1", "--array=1-3", *SHOW)
        assert box.output(plain) == "0\n" * 3
        assert (other.poll(), waiter.poll()) == (None, None)
    assert waiter.wait(30) == 0
    assert waiter.log.read_text().endswith(gpus.uuids[0] + "\n")


def test_mig_instances_are_cards(cluster, gpus):
    gpus.add("1/0", "MIG-first", 5 * GIB)
    gpus.add("1/2", "MIG-second", 10 * GIB)
    open_box(cluster)
    assert [each["name"] for each in cluster.json("gpu", "status")] == ["gpu0", "gpu1.0", "gpu1.2"]
    hold(cluster, "--gpu=gpu0")
    assert cluster.run("lease", "run", "--gpu-mem=8G", *SHOW).stdout == "MIG-second\n"
    cluster.run("lease", "run", "--gpus=2", "true", status=NOT_GRANTED)


def test_a_card_that_fails_from_the_start_is_not_free(served, gpus):
    gpus.fail(0, 15)
    served.start_worker()
    eventually(lambda: states(served) == ["lost", "free"])
    gpus.fail(0, 0)
    served.run("lease", "run", "--gpu=gpu0", "true")


def test_a_mark_from_another_worker_gives_no_cards(box):
    hold(box, "--gpus=2")
    stale = {"TOWLINE_HOLDER": "@towline-leases-0:1-0-0"}
    box.run("lease", "run", "--wait=0", "true", env=stale, status=NOT_GRANTED)


def test_an_interrupt_during_a_drain_ends_a_lease_with_requeue(box):
    holder = hold(box, "--gpus=2", "--requeue", script="trap '' TERM")
    urgent = box.spawn("lease", "run", "--class=foreground", "true")
    eventually(lambda: "is drained" in holder.log.read_text())
    holder.send_signal(signal.SIGINT)
    assert (holder.wait(30), urgent.wait(30)) == (-signal.SIGINT, 0)
    assert box.json("lease", "why", 1)["why"] == "it was called off"


def test_a_hold_ends_in_time_although_it_is_stopped(box):
    holder = box.spawn("lease", "hold", "--for=2s")
    eventually(lambda: "has gpu0" in holder.log.read_text())
    time.sleep(0.5)
    holder.send_signal(signal.SIGSTOP)
    assert holder.wait(30) == 0


def test_declared_cards_are_leased_whole(served):
    served.start_worker("--resource=gpus/nvidia=[4,5]")
    hold(served, "--gpu=gpu4", "--gpu-mem=1G")
    assert served.run("lease", "run", "--gpu-mem=1G", *SHOW).stdout == "5\n"
    assert served.output(served.submit("--resource=gpus/nvidia=1", *SHOW)) == "5\n"


def test_a_cordon_keeps_out_all_but_a_hold(box, gpus):
    box.run("gpu", "cordon", "gpu0", "--reason=fan noise")
    assert (
        "cordoned (fan noise)"
        in box.run("lease", "run", "--gpu=0", "--wait=0", "true", status=NOT_GRANTED).stderr
    )
    for request in ("--gpus=1", "--resource=gpus/nvidia=1"):
        assert box.output(box.submit(request, *SHOW)).strip() in (gpus.uuids[1], "1")
    box.run("lease", "hold", "--gpu=0", "--for=1ms")
    box.run("gpu", "uncordon", "0")
    box.run("lease", "run", "--gpu=0", "true")


def test_a_restart_keeps_holders_places_and_cordons(box):
    box.run("gpu", "cordon", "gpu1")
    holder = hold(box)
    waiters = [enqueue(box, "sh", "-c", f"echo {each} >>order") for each in "abc"]
    box.end_server()
    box.start_server()
    eventually(lambda: states(box) == ["held", "cordoned"])
    assert is_alive(holder.child)

    # It dies while no server is there. Its connection ends it, so a reused pid could not revive it.
    box.end_server()
    holder.kill()
    eventually(lambda: not is_alive(holder.child))
    box.start_server()
    assert [each.wait(60) for each in waiters] == [0, 0, 0]
    assert box.lines("order") == ["a", "b", "c"]


def test_a_waiter_that_dies_leaves_the_queue_and_a_release_ends_a_holder(box):
    holder = hold(box, "--gpus=2")
    enqueue(box, "true").kill()
    eventually(lambda: leases(box) == {1: "holding"})
    box.run("lease", "release", 1)
    assert holder.wait(30) == 128 + signal.SIGTERM
    assert box.json("lease", "why", 1)["why"] == "it was released by hand"
    assert "there is no lease 9" in box.run("lease", "why", 9, status=1).stderr


def test_a_holder_that_is_killed_leaves_no_process(box):
    script = "setsid sleep 100 & echo $! >left; sh -c 'env -i sleep 100 & echo $! >>left; wait' &"
    holder = hold(box, "--gpus=2", script=script)
    left = box.await_lines("left", 2)
    eventually(lambda: len(children_of(holder.pid)) == 2)  # The command, and the keeper.
    waiter = enqueue(box, "true")
    holder.kill()
    assert waiter.wait(30) == 0
    assert not any(is_alive(int(pid)) for pid in left)


@pytest.mark.parametrize("kills_keeper", [False, True])
def test_nor_a_child_that_has_overwritten_its_variables(box, kills_keeper):
    holder = hold(box, "--gpus=2", script="env -i sh -c 'echo $$ >left; exec sleep 100' &")
    left = [holder.child, int(box.await_lines("left", 1)[0])]
    if kills_keeper:
        (keeper,) = set(children_of(holder.pid)) - {holder.child}
        os.kill(keeper, signal.SIGKILL)
        eventually(lambda: set(children_of(holder.pid)) - {holder.child, keeper})
    waiter = enqueue(box, "true")
    holder.kill()
    assert waiter.wait(30) == 0
    assert not any(map(is_alive, left))


def test_nor_the_command_if_the_keeper_is_killed_with_it(box):
    holder = hold(box, "--gpus=2")
    (keeper,) = set(children_of(holder.pid)) - {holder.child}
    holder.send_signal(signal.SIGSTOP)  # Or it might replace the keeper.
    os.kill(keeper, signal.SIGKILL)
    holder.kill()
    eventually(lambda: not is_alive(holder.child), 10)


def test_nor_the_child_of_a_command_that_had_few_descriptors_to_start_with(box):
    outcomes = set()
    for limit in range(8, 18):
        prefix = [*box.prefix, "prlimit", f"--nofile={limit}:"]
        script = f"ulimit -Sn 64; sleep 100 & echo $! >pid{limit}; kill -9 $PPID; wait"
        holder = box.spawn("lease", "run", "sh", "-c", script, prefix=prefix)
        outcomes.add(status := holder.wait(30))
        if status == -signal.SIGKILL:
            pid = int(box.lines(f"pid{limit}")[0])
            eventually(lambda pid=pid: not is_alive(pid), 10)
        elif status == 126:
            assert "Too many open files; `ulimit -a`" in holder.log.read_text()
    assert outcomes >= {126, -signal.SIGKILL}


def test_nor_what_a_child_without_variables_is_just_starting(box):
    breeder = "for i in $(seq 500); do sleep 20 & [ $i = 20 ] && kill -9 $PPID; done; wait"
    script = f"exec 9>lock >/dev/null 2>&1; flock 9; exec env -i sh -c '{breeder}'"
    for _ in range(10):
        box.run("lease", "run", "--gpus=2", "sh", "-c", script, status=-signal.SIGKILL)
        box.run("lease", "run", "flock", "--wait=10", "lock", "true")


@pytest.mark.parametrize("step", ["exec sh restless", "sh restless &"])
def test_nor_one_that_is_just_becoming_another(box, step):
    (box.work / "restless").write_text(f"[ -e stop ] || {step}")
    try:
        for _ in range(10):
            # Its processes share the lock, so that is free only when all are gone.
            hold(box, "--gpus=2", script="exec 9>lock; flock 9; sh restless &").kill()
            box.run("lease", "run", "flock", "--wait=10", "lock", "true")
    finally:
        (box.work / "stop").touch()


def test_a_stopped_waiter_is_passed_over_and_keeps_its_place(box):
    holder = hold(box, "--gpus=2")
    stopped = enqueue(box, "--gpus=2", "true")
    stopped.send_signal(signal.SIGSTOP)
    eventually(lambda: "is stopped" in box.json("lease", "why", 2)["why"], 60)
    holder.terminate()
    box.run("lease", "run", "--wait=10s", "true")
    stopped.send_signal(signal.SIGCONT)
    assert stopped.wait(30) == 0


def test_a_whole_node_is_not_given_out_under_a_cordon(box):
    box.run("gpu", "cordon", "gpu1")
    job = box.submit("--nodes=1", "true")
    assert "cordoned card" in box.json("job", "info", job)[0]["waits_for"]
    box.run("gpu", "uncordon", "gpu1")
    assert box.wait(job) == {"finished": 1}


def test_a_holder_ends_with_its_worker(box):
    holder = hold(box)
    box.worker.kill()
    assert holder.wait(30) == 128 + signal.SIGTERM
    assert "its worker has gone" in holder.log.read_text()


@pytest.mark.parametrize("count", [1, 2])
def test_a_nested_lease_uses_its_parents_cards_or_is_refused(box, gpus, count):
    outer = ("lease", "run", f"--gpus={count}", "--class=batch", PROGRAM)
    inner = ("lease", "run", "--class=foreground")
    last = f"--gpu=gpu{count - 1}"
    assert box.run(*outer, *inner, last, *SHOW).stdout.strip() == gpus.uuids[count - 1]
    refused = box.run(*outer, *inner, f"--gpus={count + 1}", "true", status=NOT_GRANTED)
    assert "already runs with cards" in refused.stderr
    assert "wait for itself" in box.run(*outer, "run", "--gpus=2", "true", status=1).stderr
    waited = box.run("lease", "run", PROGRAM, "submit", "--wait", "--gpus=1", "true")
    assert "holds cards while it waits" in waited.stderr
    assert box.output(box.submit(f"--gpus={count}", PROGRAM, *inner, "echo", "in")) == "in\n"


def test_job_files_and_directives_take_the_same_terms(box, gpus):
    terms = 'gpu = "gpu1"\ngpu_mem = "2G"\nclass = "interactive"\npinned = true\ngrace = "5s"'
    job = box.submit_file(f"[[task]]\ncommand = {json.dumps(SHOW)}\n{terms}")
    assert box.output(job).strip() == gpus.uuids[1]
    (box.work / "job.sh").write_text('#!/bin/sh\n#HQ --gpus 2 --window "sat 01:00-02:00 UTC"\n')
    described = box.description(box.submit("--gpu-mem=1G", "job.sh"))["terms"]
    assert (
        described | {"gpus": 2, "gpu_mem_bytes": GIB, "window": "sat 01:00-02:00 UTC"} == described
    )
    assert "--gpus or --gpu" in box.run("submit", "--class=foreground", "true", status=1).stderr
    assert "there are only 2 cards" not in box.run("submit", "--gpus=2", "true").stderr
    assert "no card gpu9" in box.run("submit", "--gpu=gpu9", "true").stderr


def test_a_lease_key_can_lease_and_look_and_nothing_else(box):
    for name in ("guests", "ann", "bob"):
        (box.base / name).mkdir()
    box.run("server", "generate-access", "--lease-file", box.base / "guests/access.json")
    stored = (box.base / "guests/access.json").read_text()
    assert all(box.access()[role]["secret_key"] not in stored for role in ("client", "worker"))
    ann, bob = (
        {"TOWLINE_SERVER_DIR": str(box.base / "guests"), "HOME": str(box.base / name)}
        for name in ("ann", "bob")
    )
    hold(box)
    anns = hold(box, env=ann)
    assert len(box.json("lease", "list", env=bob)) == len(box.json("gpu", "status", env=bob)) == 2
    for lease in (1, 2):
        assert "is not yours" in box.run("lease", "release", lease, env=bob, status=1).stderr
    for command in (
        "submit true", "run true", "job list", "job cancel 1", "job open", "job forget 1",
        "task list 1", "worker list", "worker stop 1", "alloc list", "server info", "server stop",
        "server restart", "journal flush", "gpu cordon gpu0", "gpu uncordon gpu0",
    ):  # fmt: skip
        assert "this key is only for" in box.run(*command.split(), env=bob, status=1).stderr, (
            command
        )
    assert "no key for a worker" in box.run("worker", "start", env=bob, status=1).stderr

    # The key does not open the door under the client's name either.
    forged = box.other_dir("forged", {"client": json.loads(stored)["lease"]})
    assert "rejected our key" in box.run("job", "list", env=forged, status=1).stderr
    box.run("lease", "release", 2, env=ann)
    assert anns.wait(30) == 128 + signal.SIGTERM
    assert leases(box) == {1: "holding"}
    box.end_server()
    assert "ask whoever" in box.run("lease", "run", "true", env=bob, status=NOT_GRANTED).stderr


class Shell:
    """An interactive bash on a terminal of its own."""

    def __init__(self, cluster):
        self.ours, theirs = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            env=cluster.env | {"PS1": "ready$ ", "TERM": "dumb"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        )
        os.close(theirs)
        self.type("", "ready$ ")
        # Or Ctrl-C can discard the output that it causes.
        self.type("stty noflsh\n", "ready$ ")

    def type(self, keys, until):
        os.write(self.ours, keys.encode())
        seen = ""
        while until not in seen:
            assert select.select([self.ours], [], [], 30)[0], f"no {until!r} in {seen!r}"
            seen += os.read(self.ours, 4096).decode()
        return seen


@pytest.fixture
def shell(box):
    shell = Shell(box)
    yield shell
    os.close(shell.ours)
    shell.process.wait(30)


def test_python_is_usable_in_a_terminal(box, shell, gpus):
    shell.type(f"{PROGRAM} lease run --gpus 2 -- {sys.executable} -q\n", ">>> ")
    shell.type("import os, time; print(os.environ['CUDA_VISIBLE_DEVICES'])\n", gpus.uuids[1])
    shell.type("print('a' + 'sleep'); time.sleep(100)\n", "asleep")
    shell.type("\x03", "KeyboardInterrupt")
    shell.type("\x1a", "Stopped")
    assert leases(box) == {1: "holding"}
    shell.type("fg\n", "lease run")
    shell.type("6 * 7\n", "42")
    shell.type("exit(5)\n", "ready$ ")
    shell.type("echo status $?\n", "status 5")
    eventually(lambda: leases(box) == {})


def test_ctrl_c_ends_a_wait_and_ctrl_z_does_not_keep_a_drain_away(box, shell):
    shell.type(f"{PROGRAM} lease run --gpus 2 sh -c 'echo be$0; sleep 100' gun\n", "begun")
    shell.type("\x1a", "Stopped")
    shell.type(f"{PROGRAM} lease run true\n", "waits: gpu0 is used by lease 1")
    shell.type("\x03", "ready$ ")
    eventually(lambda: leases(box) == {1: "holding"})
    box.run("lease", "run", "--class=foreground", "--wait=20s", "true")
