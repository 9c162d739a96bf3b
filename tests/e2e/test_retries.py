"""Tasks that fail and run again, and workers that are benched."""

import json
import signal
from datetime import datetime

import pytest
from lab.cluster import eventually, parse_record
from lab.distant import start_distant_worker
from lab.queues import events

FAIL_TWICE = "echo attempt $HQ_INSTANCE_ID; [ $HQ_INSTANCE_ID -ge 2 ] || exit 7"


def sequels(task):
    return [attempt["sequel"] for attempt in task.get("earlier_attempts", [])]


def seconds(stamp):
    return datetime.fromisoformat(stamp[:26]).timestamp()


def test_a_retry_keeps_each_attempts_output_and_result(staffed):
    job = staffed.submit("--retries=2", "sh", "-c", FAIL_TWICE)
    assert staffed.output(job) == "attempt 2\n"
    assert staffed.lines("job-1/0.stdout.attempt-0") == ["attempt 0"]
    assert staffed.lines("job-1/0.stdout.attempt-1") == ["attempt 1"]
    staffed.end_server()
    staffed.start_server()
    (task,) = staffed.tasks(job)
    assert [(each["exit_code"], each["sequel"]) for each in task["earlier_attempts"]] == [
        (7, "retried")
    ] * 2
    shown = parse_record(staffed.run("task", "info", job, 0).stdout)
    assert "1: retried; exit code 7; worker 1" in shown["Earlier attempts"]
    told = [event["type"] for event in events(staffed) if event["type"].startswith("task-")]
    assert told == ["task-started", "task-retried"] * 2 + ["task-started", "task-finished"]


@pytest.mark.parametrize(
    ("flags", "result", "attempts"),
    [
        ("--retries=1", "failed", 2),
        ("--retries=5 --retry-on=3,6-8", "finished", 3),
        ("--retries=5 --retry-on=3", "failed", 1),
        ("--retries=2 --max-fails=0", "finished", 3),
    ],
)
def test_which_failures_are_retried(staffed, flags, result, attempts):
    job = staffed.submit_script("echo >>ran;" + FAIL_TWICE, *flags.split())
    assert (staffed.wait(job), len(staffed.lines("ran"))) == ({result: 1}, attempts)


def test_the_delay_doubles(staffed):
    staffed.wait(staffed.submit_script(FAIL_TWICE, "--retries=2", "--retry-delay=400ms"))
    (task,) = staffed.tasks(1)
    first, second = task["earlier_attempts"]
    assert seconds(second["started_at"]) - seconds(first["finished_at"]) >= 0.4
    assert seconds(task["started_at"]) - seconds(second["finished_at"]) >= 0.8


def test_a_retry_prefers_another_worker(staffed):
    staffed.start_worker()
    staffed.wait(staffed.submit_script("false", "--retries=3"))
    (task,) = staffed.tasks(1)
    workers = [each["worker"] for each in [*task["earlier_attempts"], task]]
    assert workers in ([1, 2, 1, 2], [2, 1, 2, 1])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_losing_a_worker_costs_no_retry(staffed, how):
    script = "echo >>ran; [ $HQ_INSTANCE_ID = 0 ] && exec sleep 1000; [ $HQ_INSTANCE_ID = 2 ]"
    job = staffed.submit_script(script, "--retries=1")
    eventually(lambda: staffed.counts(job) == {"running": 1})
    staffed.worker.send_signal(how)
    staffed.start_worker()
    assert staffed.wait(job) == {"finished": 1}
    assert sequels(staffed.tasks(job)[0]) == ["interrupted", "retried"]


def test_a_run_shows_every_attempt_and_ends_with_the_last(staffed):
    result = staffed.run("run", "--retries=2", "sh", "-c", FAIL_TWICE)
    assert result.stdout == "attempt 0\nattempt 1\nattempt 2\n"


def test_job_retry_reruns_what_failed_and_what_that_aborted(staffed):
    job = staffed.submit_file("""
        task = [{ id = 1, command = ["sh", "-c", "echo 1 >>ran"] },
                { id = 2, command = ["sh", "-c", "echo 2 >>ran; ls fixed"], deps = [1] },
                { id = 3, command = ["sh", "-c", "echo 3 >>ran"], deps = [2] }]""")
    follower = staffed.submit_script("echo follower >>ran", "--after=last")
    assert staffed.wait(job) == {"finished": 1, "failed": 1, "aborted": 1}
    assert staffed.wait(follower) == {"aborted": 1}
    assert "`towline job retry 1` brings" in staffed.run("job", "retry", follower, status=1).stderr

    (staffed.work / "fixed").touch()
    assert "runs 2 tasks again" in staffed.run("job", "retry", job).stderr
    staffed.run("job", "wait", "--check", "all")
    assert staffed.lines("ran") == ["1", "2", "2", "3", "follower"]
    assert "fixed" in staffed.lines("job-1/2.stderr.attempt-0")[0]
    assert "no failed or aborted task" in staffed.run("job", "retry", job).stderr


def test_the_remedy_names_the_first_job_of_a_chain(served):
    served.submit("true")
    served.submit("--after=1", "true")
    served.run("job", "cancel", 1)
    remedy = "`towline job forget 1` and then `towline job retry 2`"
    assert remedy in served.run("submit", "--after=2", "true").stderr
    assert remedy in served.run("job", "retry", 3, status=1).stderr
    assert remedy in served.run("why", 3).stdout
    served.run("job", "forget", 1)
    assert served.json("job", "retry", 2) == [{"id": 2, "tasks": 1}]
    assert served.counts(3) == {"waiting": 1}


@pytest.mark.parametrize("has_shared_disk", [True, False])
def test_an_earlier_jobs_attempts_make_way(served, request, has_shared_disk):
    if has_shared_disk:
        served.start_worker()
    else:
        start_distant_worker(served, request.getfixturevalue("own_namespaces"))
    for name in ("first", "second"):
        script = f"echo {name} $HQ_INSTANCE_ID; false"
        served.wait(served.submit("--retries=1", "--stdout=out", "sh", "-c", script))
    assert served.lines("out.attempt-0") + served.lines("out") == ["second 0", "second 1"]


def test_job_retry_refuses_a_job_that_is_under_way(served):
    served.submit("true")
    assert "has not ended" in served.run("job", "retry", "last", status=1).stderr


def start_three_workers(cluster, healthy, broken):
    for env in (healthy, healthy, broken):
        cluster.start_worker(cpus=1, env=env)


def test_a_worker_that_lacks_the_program_is_benched_and_no_task_fails(served):
    (served.work / "bin").mkdir()
    (served.work / "bin/simulate").symlink_to("/bin/true")
    start_three_workers(served, {"PATH": f"{served.work}/bin:{served.env['PATH']}"}, {})
    job = served.submit("--array=1-10000", "--stdout=none", "--stderr=none", "simulate")
    assert served.wait(job) == {"finished": 10000}
    listed = served.run("worker", "list").stdout
    assert "BENCHED" in listed and "Worker 3 is benched until" in listed
    assert served.server.log.read_text().count("is benched") == 1

    served.end_server()
    served.start_server()
    eventually(lambda: served.worker_states() == ["running", "running", "benched"])
    assert "simulate" in served.json("worker", "info", 3)[0]["bench"]["reason"]
    served.run("worker", "unbench", "all")
    assert served.worker_states() == ["running"] * 3
    assert "no worker 9" in served.run("worker", "unbench", 9, status=1).stderr


@pytest.mark.parametrize("program", ["false", "nowhere"])
def test_tasks_that_fail_everywhere_bench_nobody(served, program):
    start_three_workers(served, {}, {})
    job = served.submit("--array=1-1000", "--stdout=none", "--stderr=none", program)
    assert served.wait(job) == {"failed": 1000}
    assert "benched" not in served.server.log.read_text()
    assert served.worker_states() == ["running"] * 3


@pytest.mark.parametrize("retries", [0, 1])
def test_a_program_that_ran_is_run_again_only_if_retries_allow(served, retries):
    start_three_workers(served, {"CODE": "0"}, {"CODE": "1"})
    script = "echo $HQ_TASK_ID >>ran; exit $CODE"
    counts = served.wait(served.submit_script(script, "--array=1-1000", f"--retries={retries}"))
    assert served.worker_states() == ["running", "running", "benched"]
    if retries:
        assert counts == {"finished": 1000}
    else:
        assert 0 < counts["failed"] < 333
        assert len(served.lines("ran")) == 1000


POLICY = {
    "retries": 2,
    "retry_delay": 90,
    "retry_on": [1, 75],
    "requeue_on": [99],
    "stop_signal": "SIGTERM",
    "warn_signal": "SIGUSR1",
    "warn_lead": 300,
    "mem": 2 << 30,
    "retry_mem_factor": 1.5,
}
FLAGS = """--retries 2 --retry-delay 90s --retry-on 1,75 --requeue-on 99 --stop-signal term \
--warn-signal SIGUSR1@5m --mem 2G --retry-mem-factor 1.5 --after 1 --max-running 4 --expand-args"""
KEYS = """after = [1]
max_running = 4
[array]
ids = "1-9"
command = ["true"]
retries = 2
retry_delay = "90s"
retry_on = [1, 75]
requeue_on = 99
stop_signal = 15
warn_signal = "USR1@5m"
mem = "2G"
retry_mem_factor = 1.5
expand_args = true
"""


def test_flags_directives_and_job_files_say_the_same(served):
    served.submit("true")
    (served.work / "job.sh").write_text(f"#!/bin/sh\n#HQ {FLAGS}\n")
    jobs = [served.submit(*FLAGS.split(), "true"), served.submit("job.sh")]
    for job in [*jobs, served.submit_file(KEYS)]:
        assert served.description(job)["policy"] == POLICY
        gate = served.json("job", "info", job)[0]["gate"]
        assert (gate["awaited"], gate["max_running"]) == ([1], 4)
    assert served.description(served.submit("--retries=0", "job.sh"))["policy"]["retries"] == 0


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--retry-on=1", "without --retries"),
        ("--retries=1 --retry-on=0", "from 1 to 255"),
        ("--stop-signal=FOO", "FOO"),
        ("--warn-signal=USR1", "like USR1@5m"),
        ("--warn-signal=USR1@1m --time-limit=30s", "raise its --time-limit"),
        ("--warn-signal=KILL@1m", "no task can handle"),
        ("--retries=1 --retry-on=1-5 --requeue-on=3", "3 is in both"),
        ("--dry-run --job=1 --after=1", "cannot go with --job"),
        ("--mem=100", "has no unit"),
        ("--retry-mem-factor=2", "needs a --mem"),
        ("--mem=1G --retry-mem-factor=0.5", "above 1"),
        ("--after=7", "does not exist"),
        ("--after=last", "none was ever submitted"),
    ],
)
def test_bad_settings_are_refused(served, flags, remedy):
    result = served.run("submit", *flags.split(), "true", status=None)
    assert result.returncode in (1, 2) and remedy in result.stderr
    assert json.loads(served.run("--output-mode=json", "job", "list").stdout) == []
