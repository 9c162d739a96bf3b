"""towline run, with and without a server of its own."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from lab.cluster import children_of, eventually, is_alive
from lab.terminal import left_on_screen, run_on_terminal

PIPED = {"stdout": subprocess.PIPE, "text": True}


def test_an_array_needs_no_server(cluster):
    result = cluster.run("run", "--array", "1-1000", "--", "echo", "task %{TASK_ID}")
    assert sorted(result.stdout.splitlines()) == sorted(f"task {n}" for n in range(1, 1001))
    assert result.stderr == ""
    assert list(cluster.work.iterdir()) == []


def test_tasks_get_the_callers_environment_and_directory(cluster):
    show = ("run", "sh", "-c", 'echo "${SECRET-unset} $PWD"')
    assert cluster.run(*show, env={"SECRET": "a"}).stdout == f"a {cluster.work}\n"
    # The worker was started by the first caller, whose variable must not leak.
    assert cluster.run(*show, cwd=cluster.base).stdout == f"unset {cluster.base}\n"


def test_the_program_is_sought_in_the_callers_path(staffed):
    tool = staffed.work / "only-here"
    tool.write_text("#!/bin/sh\necho found\n")
    tool.chmod(0o755)
    assert staffed.run("run", "only-here", env={"PATH": str(staffed.work)}).stdout == "found\n"


def test_entries_reach_arguments_as_plain_text(staffed):
    entries = ["a b", "$(reboot)", "%{TASK_ID}", "'\"", ""]
    result = staffed.run(
        "run", "--each-line=-", "printf", r"%s=%s\n", "%{TASK_ID}", "%{ENTRY}",
        input="\n".join(entries) + "\n",
    )  # fmt: skip
    assert sorted(result.stdout.splitlines()) == [f"{n}={each}" for n, each in enumerate(entries)]


def test_one_task_is_live(staffed):
    script = "echo first; until [ -e go ]; do sleep 0.02; done; echo second >&2"
    run = staffed.spawn("run", "sh", "-c", script, **PIPED)
    assert run.stdout.readline() == "first\n"
    (staffed.work / "go").touch()
    assert run.wait(30) == 0
    assert run.log.read_text() == "second\n"


def test_many_tasks_are_unmixed_across_workers(staffed):
    staffed.start_worker()
    script = "for half in 1 2; do yes %{TASK_ID} | head -n 200000; sleep 0.1; done"
    lines = staffed.run("run", "--array=1-8", "sh", "-c", script).stdout.splitlines()
    blocks = [set(lines[start : start + 400000]) for start in range(0, len(lines), 400000)]
    assert sorted(blocks, key=min) == [{str(n)} for n in range(1, 9)]
    assert len(lines) == 8 * 400000
    assert {task["worker"] for task in staffed.tasks(1)} == {1, 2}


def test_binary_output_is_untouched(staffed):
    data = bytes(range(256)) * 20000
    (staffed.work / "data").write_bytes(data)
    assert staffed.run("run", "cat", "data", text=False).stdout == data


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["sh", "-c", "exit 7"], 7, "exit code 7"),
        (["sh", "-c", "kill -TERM $$"], 143, "SIGTERM"),
        (["no-such-program"], 127, "not in the task's PATH"),
        (["echo hello"], 127, "no shell is involved"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["--time-limit=100ms", "sleep", "100"], 124, "time limit"),
    ],
)
def test_one_task_gives_its_status(staffed, args, status, cause):
    assert cause in staffed.run("run", *args, status=status).stderr


@pytest.mark.parametrize(
    ("program", "first_line", "status", "cause"),
    [
        ("./analyze", b"#!/bin/sh\r\n", 126, "carriage return"),
        ("./analyze", b"#!/no/such/python\n", 126, "interpreter is missing: /no/such/python"),
        ("analyze", b"#!/bin/sh\n", 127, "did you mean ./analyze?"),
    ],
)
def test_a_script_that_is_there_but_cannot_start(staffed, program, first_line, status, cause):
    (staffed.work / "analyze").write_bytes(first_line)
    (staffed.work / "analyze").chmod(0o755)
    assert cause in staffed.run("run", program, status=status, env={"PATH": "/usr/bin"}).stderr


def test_failures_among_many_are_summarized(staffed):
    script = "case %{TASK_ID} in 2|3|4|9) exit 5;; 6) exit 8;; esac"
    summary = staffed.run("run", "--array=1-10", "sh", "-c", script, status=1).stderr
    assert "5 of 10 tasks failed\n  tasks 2-4,9: exit code 5\n  task 6: exit code 8\n" in summary


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_it_cancels_the_job(staffed, by):
    run = staffed.spawn("run", "--array=1-100", "sh", "-c", "echo $$ >> pids; exec sleep 1000")
    pids = staffed.await_lines("pids", 2)
    eventually(lambda: staffed.counts(1).get("running") == 2)
    run.send_signal(by)
    assert run.wait(30) == -by
    eventually(lambda: not any(map(is_alive, pids)))
    assert staffed.counts(1) == {"canceled": 100}


def test_a_closed_pipe_cancels_the_job(staffed):
    run = staffed.spawn("run", "yes", **PIPED)
    assert run.stdout.readline() == "y\n"
    run.stdout.close()
    assert run.wait(30) == -signal.SIGPIPE
    assert staffed.counts(1) == {"canceled": 1}


def test_a_slow_reader_holds_up_only_its_own_task(staffed):
    size = 50_000_000
    run = staffed.spawn("run", "sh", "-c", f"head -c {size} /dev/zero; touch written", **PIPED)
    run.stdout.read(1)
    assert staffed.run("run", "--array=1-200", "true").returncode == 0
    assert not (staffed.work / "written").exists()
    assert len(run.stdout.read()) == size - 1
    assert run.wait(30) == 0


def test_output_survives_server_crashes(staffed):
    script = "for n in $(seq 300); do echo $n; echo $n >> written; sleep 0.01; done"
    run = staffed.spawn("run", "sh", "-c", script, **PIPED)
    for written in (20, 100, 200):
        staffed.await_lines("written", written)
        staffed.end_server()
        staffed.start_server()
    assert run.stdout.read().split() == [str(n) for n in range(1, 301)]
    assert run.wait(30) == 0


def test_it_says_why_it_waits(staffed):
    run = staffed.spawn("run", "--cpus=64", "true")
    eventually(lambda: "64 cpus, and no connected worker has more than 2" in run.log.read_text())
    staffed.run("job", "cancel", "1", "--reason", "too big")
    assert run.wait(30) == 1
    assert "canceled: too big" in run.log.read_text()


def test_a_terminal_gets_a_progress_bar_that_leaves_no_trace(staffed):
    script = "sleep 0.1; echo line %{TASK_ID}"
    status, written = run_on_terminal(staffed, "run", "--array=1-20", "sh", "-c", script)
    assert status == 0
    assert re.search(r"\] \d+/20, \d running, [\d.]+/s, \d+s left", written)
    assert sorted(left_on_screen(written)) == sorted(["", *(f"line {n}" for n in range(1, 21))])


def test_racing_runs_share_one_server(cluster):
    runs = [cluster.spawn("run", "echo", n, **PIPED) for n in range(12)]
    assert [run.communicate(timeout=60)[0] for run in runs] == [f"{n}\n" for n in range(12)]
    assert [run.returncode for run in runs] == [0] * 12
    assert len(cluster.json("job", "list", "--all")) == 12
    assert cluster.worker_states() == ["running"]
    assert [path.name for path in cluster.dir.glob("0*")] == ["001"]


def test_the_background_server_listens_on_loopback_only(cluster):
    cluster.run("run", "true")
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = {fields[1] for fields in sockets if fields[3] == "0A"}
    for role in ("client", "worker"):
        assert f"0100007F:{cluster.access()[role]['port']:04X}" in listening


def test_the_background_server_sleeps_and_wakes_with_its_history(cluster):
    cluster.run("run", "--name=first", "true", env={"TOWLINE_SLEEP_AFTER": "2s"})
    server = cluster.json("server", "info")["pid"]
    keeper = cluster.run("run", "sh", "-c", "cut -d' ' -f4 /proc/$PPID/stat").stdout.strip()
    eventually(lambda: not is_alive(server) and not is_alive(keeper))
    assert "asleep" in cluster.run("server", "info", status=1).stderr
    assert "asleep" in cluster.run("worker", "start", status=1).stderr

    assert cluster.json("job", "list", "--all")[0]["name"] == "first"
    assert cluster.wait(cluster.submit("true")) == {"finished": 1}


def test_commands_that_race_with_falling_asleep_succeed(cluster):
    cluster.env["TOWLINE_SLEEP_AFTER"] = "1s"
    for n in range(12):
        assert cluster.run("run", "echo", n).stdout == f"{n}\n"
        time.sleep(0.975 + n * 0.003)
    assert len(cluster.json("job", "list", "--all")) == 12


def test_a_crashed_background_server_is_replaced(cluster):
    script = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; echo done"
    run = cluster.spawn("run", "sh", "-c", script, **PIPED)
    cluster.await_lines("pids", 1)
    os.kill(cluster.json("server", "info")["pid"], signal.SIGKILL)
    (cluster.work / "go").touch()
    assert run.communicate(timeout=60)[0] == "done\n"
    assert len(cluster.lines("pids")) == 1
    assert cluster.worker_states() == ["running"]


def test_it_does_not_take_over_an_interrupted_cluster(served):
    served.end_server()
    assert "`towline server start` resumes" in served.run("run", "true", status=1).stderr


def test_submit_without_a_server_gives_a_hint(cluster):
    error = cluster.run("submit", "true", status=1).stderr
    assert "towline server start" in error
    assert "towline run" in error
    assert not cluster.dir.exists()


def test_what_a_task_says_on_being_interrupted_is_shown(staffed):
    script = "trap 'sleep 0.2; echo last words; exit' INT; echo ready; while :; do sleep 0.02; done"
    run = staffed.spawn("run", "sh", "-c", script, **PIPED)
    assert run.stdout.readline() == "ready\n"
    run.send_signal(signal.SIGINT)
    assert run.stdout.read() == "last words\n"


def test_tasks_that_only_wait_for_their_reader_free_their_cpus(staffed):
    run = staffed.spawn("run", "--array=1-500", "head", "-c", "100000", "/dev/zero", **PIPED)
    run.stdout.read(1)
    assert staffed.wait(staffed.submit_script("true", "--array=1-20")) == {"finished": 20}
    assert staffed.counts(1)["waiting"] > 0
    assert len(run.stdout.read()) == 500 * 100000 - 1


def test_a_killed_run_cancels_no_job_of_another_run(served):
    run = served.spawn("run", "true")
    eventually(lambda: served.json("job", "list"))
    (keeper,) = children_of(run.pid)
    run.send_signal(signal.SIGSTOP)
    served.run("server", "stop")
    served.start_server()
    job = served.submit("true")
    run.kill()
    eventually(lambda: not is_alive(keeper))
    assert served.counts(job) == {"waiting": 1}


def test_its_job_does_not_come_back_when_a_stopped_run_is_resumed(served):
    run = served.spawn("run", "true")
    eventually(lambda: served.json("job", "list"))
    served.run("server", "stop")
    assert run.wait(30) == 1
    served.start_server("--resume")
    assert served.counts(1) == {"canceled": 1}


def test_the_background_worker_keeps_nothing_of_its_first_caller(cluster):
    show = ("sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset} $(umask)")
    assert (
        cluster.run("run", *show, env={"CUDA_VISIBLE_DEVICES": "0"}, umask=0o22).stdout
        == "0 0022\n"
    )
    assert (
        cluster.run("run", *show, env={"CUDA_VISIBLE_DEVICES": "1"}, umask=0o77).stdout
        == "1 0077\n"
    )
    cluster.env.pop("CUDA_VISIBLE_DEVICES", None)
    job = cluster.submit("--wait", *show, umask=0o27)
    assert cluster.run("job", "cat", job, "stdout").stdout == "unset 0027\n"


def test_a_real_worker_knows_its_machine_better_than_the_caller(served):
    served.start_worker(env={"SLURM_JOB_ID": "worker"})
    assert (
        served.run("run", "printenv", "SLURM_JOB_ID", env={"SLURM_JOB_ID": "x"}).stdout
        == "worker\n"
    )


def test_server_start_relieves_a_background_server_unless_it_is_at_work(cluster):
    job = cluster.spawn("run", "sh", "-c", "echo >> started; until [ -e go ]; do sleep 0.02; done")
    cluster.await_lines("started", 1)
    assert "is at work" in cluster.run("server", "start", "--host=127.0.0.1", status=1).stderr
    (cluster.work / "go").touch()
    assert job.wait(30) == 0
    cluster.start_server()
    assert (cluster.counts(1), cluster.worker_states()) == ({"finished": 1}, ["stopped"])


def test_the_bar_of_submit_fits_the_terminal(staffed):
    _, written = run_on_terminal(
        staffed, "submit", "--progress", "--array=1-6", "sleep", "0.1", columns=60
    )
    drawn = re.sub(r"\x1b\[\d+m", "", written).split("\r\x1b[2K")[1:]
    assert max(len(line.strip()) for line in drawn) == 59


@pytest.mark.parametrize("attempt", range(5))
def test_the_readme_in_order_without_a_pause(cluster, attempt):
    cluster.run("run", "true")
    server = cluster.spawn("server", "start", "--host=127.0.0.1")
    cluster.run("server", "wait")
    worker = cluster.spawn("worker", "start")
    assert cluster.wait(cluster.submit("true")) == {"finished": 1}
    assert (cluster.json("server", "info")["pid"], worker.poll()) == (server.pid, None)


def test_a_stalled_reader_holds_up_no_other_run(staffed):
    run = staffed.spawn("run", "--array=1-100000", "head", "-c", "400000", "/dev/zero", **PIPED)
    run.stdout.read(100_000_000)
    time.sleep(1)  # For the tasks that were sent ahead to pile up their output.
    assert staffed.run("run", "echo", "hi").stdout == "hi\n"
