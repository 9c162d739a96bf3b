"""How tasks are warned and stopped, and go on later."""

import time

import pytest
from lab.cluster import eventually

# It saves its state only when it is warned.
THIRTY_SECONDS = """
done=$(cat state 2>/dev/null || echo 0)
echo $done >>starts
trap 'echo $done >state; exit 75' USR1
while [ $done -lt 60 ]; do sleep 0.5; done=$((done + 1)); done
"""
IDLE = "echo >>ready; while :; do sleep 0.05; done"


def test_a_task_gets_through_30_seconds_on_workers_that_live_10(served):
    job = served.submit_script(THIRTY_SECONDS, "--warn-signal=USR1@2s", "--requeue-on=75")
    workers = 0
    while served.counts(job) != {"finished": 1}:
        workers += 1
        assert workers <= 8, served.lines("starts")
        worker = served.start_worker("--time-limit=10s")
        while worker.poll() is None and served.counts(job) != {"finished": 1}:
            time.sleep(0.5)
    starts = [int(line) for line in served.lines("starts")]
    assert len(starts) >= 4 and starts == sorted(set(starts))
    assert {each["sequel"] for each in served.tasks(job)[0]["earlier_attempts"]} == {"requeued"}


def test_the_warning_comes_before_the_time_limit_and_spares_the_helpers(staffed):
    script = "trap 'echo warned' USR1; sleep 2 && echo helper lived; exec sleep 1000"
    job = staffed.submit("--time-limit=3s", "--warn-signal=USR1@2s", "sh", "-c", script)
    assert staffed.output(job) == "warned\nhelper lived\n"
    assert staffed.tasks(job)[0]["cause"] == "time_limit"


@pytest.mark.parametrize("cause", ["cancel", "worker stop", "time limit"])
def test_a_task_has_its_grace_after_its_own_signal(staffed, cause):
    script = f"trap 'sleep 2; echo saved >state; exit' USR2; {IDLE}"
    limit = ["--time-limit=1s"] * (cause == "time limit")
    job = staffed.submit_script(script, "--stop-signal=USR2", "--grace=1m", *limit)
    staffed.await_lines("ready", 1)
    if not limit:
        staffed.run(*(("job", "cancel") if cause == "cancel" else cause.split()), 1)
    assert staffed.await_lines("state", 1) == ["saved"]
    state = {"cancel": "canceled", "worker stop": "waiting", "time limit": "failed"}[cause]
    eventually(lambda: staffed.counts(job) == {state: 1})


def test_a_task_that_outstays_its_grace_is_killed(staffed):
    flags = ("--stop-signal=TERM", "--grace=300ms", "--time-limit=500ms")
    assert staffed.wait(staffed.submit_script(f"trap '' TERM; {IDLE}", *flags)) == {"failed": 1}


def test_a_requeue_costs_no_retry(staffed):
    script = "case $HQ_INSTANCE_ID in 0|1) exit 75;; 2) exit 1;; esac"
    job = staffed.submit_script(script, "--requeue-on=75", "--retries=1")
    assert staffed.wait(job) == {"finished": 1}


def test_a_drained_worker_finishes_what_runs_and_starts_nothing(staffed):
    job = staffed.submit_script("echo >>ran; until [ -e go ]; do sleep 0.05; done", "--array=1-9")
    staffed.await_lines("ran", 2)
    staffed.run("worker", "stop", "--drain", "all")
    staffed.end_server()
    staffed.start_server()
    eventually(lambda: staffed.worker_states() == ["draining"])
    (staffed.work / "go").touch()
    assert staffed.worker.wait(30) == 0
    assert staffed.counts(job) == {"finished": 2, "waiting": 7}
    assert len(staffed.lines("ran")) == 2


def test_a_task_that_dies_of_its_warning_does_not_run_for_ever(served):
    job = served.submit("--warn-signal=USR1@1s", "--crash-limit=2", "sleep", "1000")
    for _ in range(2):
        served.start_worker("--time-limit=4s").wait(30)
    assert served.counts(job) == {"failed": 1}
    (task,) = served.tasks(job)
    assert "give it a handler" in task["error"]
    assert "signal" in task["earlier_attempts"][0]["error"]
