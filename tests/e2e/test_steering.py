"""Steering jobs that are queued or under way."""

import pytest
from lab.cluster import eventually

UNTIL_GO = "echo $HQ_TASK_ID >>ran; until [ -e go ]; do sleep 0.05; done"


def go(cluster):
    (cluster.work / "go").touch()


@pytest.mark.parametrize(
    ("flag", "status", "result"),
    [("--after", 0, "finished"), ("--after", 1, "aborted"), ("--after-any", 1, "finished")],
)
def test_a_job_comes_after_another(staffed, flag, status, result):
    first = staffed.submit_script(f"{UNTIL_GO}; touch made; exit {status}")
    second = staffed.submit(flag, first, "ls", "made")
    staffed.await_lines("ran", 1)
    staffed.end_server()
    staffed.start_server()
    go(staffed)
    assert staffed.wait(second) == {result: 1}
    assert staffed.wait(staffed.submit(flag, first, "true")) == {result: 1}


def test_max_running_holds_across_workers_and_can_be_raised(staffed):
    staffed.start_worker(cpus=4)
    job = staffed.submit_script(UNTIL_GO, "--array=1-20", "--max-running=3")
    staffed.await_lines("ran", 3)
    staffed.run("run", "true")
    assert len(staffed.lines("ran")) == 3
    staffed.run("job", "edit", job, "--max-running=5")
    eventually(lambda: staffed.counts(job) == {"running": 5, "waiting": 15})
    go(staffed)
    assert staffed.wait(job) == {"finished": 20}


def test_a_hold_lets_running_tasks_end_and_outlasts_a_restart(staffed):
    job = staffed.submit_script(UNTIL_GO, "--array=1-20")
    staffed.await_lines("ran", 2)
    staffed.run("job", "hold", job)
    eventually(lambda: staffed.run("--output-mode=quiet", "why", job).stdout == "1 held 18\n")
    go(staffed)
    staffed.end_server()
    staffed.start_server()
    staffed.run("run", "true")
    eventually(lambda: staffed.counts(job) == {"finished": 2, "waiting": 18})
    staffed.run("job", "release", "all")
    assert staffed.wait(job) == {"finished": 20}


def test_an_edit_changes_order_resources_and_time_limit(served):
    script = "echo $HQ_JOB_ID $OMP_NUM_THREADS >>ran; [ $HQ_JOB_ID = 1 ] || exec sleep 1000"
    first = served.submit_script(script, "--cpus=2")
    second = served.submit_script(script, "--cpus=64")
    served.run("job", "edit", second, "--priority=5", "--cpus=2", "--time-limit=200ms")
    served.end_server()
    served.start_server()
    served.start_worker()
    assert (served.wait(first), served.wait(second)) == ({"finished": 1}, {"failed": 1})
    assert served.lines("ran") == ["2 2", "1 2"]
    assert "say what to change" in served.run("job", "edit", first, status=1).stderr


def test_an_edit_mends_a_job_for_its_retry(staffed):
    job = staffed.submit("--time-limit=100ms", "sleep", "0.5")
    assert staffed.wait(job) == {"failed": 1}
    staffed.run("job", "edit", job, "--time-limit=0")
    staffed.run("job", "retry", job)
    assert staffed.wait(job) == {"finished": 1}


def test_a_signal_reaches_the_chosen_tasks(staffed):
    job = staffed.submit_script(f"trap 'echo $HQ_TASK_ID >>got' USR1; {UNTIL_GO}", "--array=1-2")
    staffed.await_lines("ran", 2)
    eventually(lambda: staffed.counts(job) == {"running": 2})
    assert "1 running task" in staffed.run("job", "signal", job, "USR1", "--tasks=2").stderr
    staffed.await_lines("got", 1)
    go(staffed)
    assert (staffed.wait(job), staffed.lines("got")) == ({"finished": 2}, ["2"])


def test_cat_follows_through_retries_and_restarts(staffed):
    script = f"echo start $HQ_INSTANCE_ID; {UNTIL_GO}; echo end; [ $HQ_INSTANCE_ID = 2 ]"
    job = staffed.submit("--retries=2", "sh", "-c", script)
    with (staffed.work / "seen").open("w") as seen:
        cat = staffed.spawn("job", "cat", "--follow", job, "stdout", stdout=seen)
    assert staffed.await_lines("seen", 1) == ["start 0"]
    staffed.end_server()
    staffed.start_server()
    go(staffed)
    assert cat.wait(30) == 0
    assert staffed.lines("seen") == ["start 0", "end", "start 1", "end", "start 2", "end"]


def test_cat_follows_an_array_in_whole_lines(staffed):
    script = "printf '%s-' $HQ_TASK_ID; sleep 0.4; echo $HQ_TASK_ID"
    job = staffed.submit("--array=1-4", "sh", "-c", script)
    lines = staffed.run("job", "cat", "-f", job, "stdout").stdout.splitlines()
    assert sorted(lines) == ["1-1", "2-2", "3-3", "4-4"]


def test_wait_checks_the_result(staffed):
    good, bad = staffed.submit("true"), staffed.submit("false")
    staffed.run("job", "wait", "--check", good)
    staffed.run("job", "wait", bad)
    assert "finished 0 of 1" in staffed.run("job", "wait", "--check", "all", status=3).stderr
    staffed.run("job", "progress", "--check", "last", status=3)
    staffed.run("job", "wait", "--check", 99, status=1)


def test_submit_can_do_as_run_does(staffed):
    command = ("--array=7", "sh", "-c", "echo $MINE %{TASK_ID}")
    job = staffed.submit("--export-env", "--expand-args", *command, env={"MINE": "mine"})
    assert staffed.output(job) == "mine 7\n"
    assert staffed.output(staffed.submit(*command, env={"MINE": "mine"})) == "%{TASK_ID}\n"


def test_a_dry_run_needs_no_server_and_leaves_nothing(cluster):
    flags = ("--dry-run", "--expand-args", "--each-line=-", "--after=last", "--retries=1")
    shown = cluster.run("submit", *flags, "gzip", "%{ENTRY}", input="a b\nc\nd\ne\n").stdout
    assert "Task 0: gzip 'a b'\nTask 1: gzip c\nTask 2: gzip d\nand 1 more task\n" in shown
    graph = '[[task]]\ncommand = ["a"]\n[[task]]\ncommand = ["b"]\ndeps = [1]'
    preview = cluster.json("job", "submit-file", "--dry-run", "-", input=graph)
    assert [task["program"]["args"] for task in preview["first_tasks"]] == [["a"], ["b"]]
    assert not cluster.dir.exists() and list(cluster.work.iterdir()) == []
