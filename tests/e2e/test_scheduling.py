"""The planner's rules on real workers, and graphs and open jobs across a crash."""

import pytest
from lab.cluster import eventually

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--cpus=3", "3 cpus, and no connected worker has more than 2"),
        ("--resource=gpus=1", "gpus, and no connected worker has any"),
        ("--nodes=2", "2 nodes, and no group has that many connected workers"),
    ],
)
def test_submit_warns_of_a_request_that_no_worker_could_meet(served, flag, reason):
    assert served.run("submit", flag, "true").stderr == "", "workers may be on their way"
    served.start_worker()
    assert reason in served.run("submit", flag, "true").stderr
    assert served.run("submit", "--cpus=2", "true").stderr == ""


@pytest.mark.parametrize("priority", [0, 1])
@pytest.mark.parametrize("request_", ["--cpus=all", "--nodes=2"])
def test_a_large_request_does_not_starve_among_small_ones(staffed, request_, priority):
    staffed.start_worker()
    small = staffed.submit_script("sleep 0.0$((HQ_TASK_ID % 4))", "--array=1-1000000")
    eventually(lambda: staffed.counts(small).get("finished"))
    large = staffed.submit_script("true", request_, f"--priority={priority}")
    assert staffed.wait(large) == {"finished": 1}


def test_an_urgent_task_holds_only_what_it_needs(served):
    served.start_worker("--resource=gpus=[0]", cpus=3)
    served.submit_script(f"echo >> busy; {UNTIL_GO}", "--resource=gpus=1")
    served.await_lines("busy", 1)
    urgent = served.submit_script("true", "--resource=gpus=1", "--priority=9")
    others = served.submit_script(UNTIL_GO, "--array=1-2")
    eventually(lambda: served.counts(others) == {"running": 2})
    assert served.counts(urgent) == {"waiting": 1}


def test_tasks_sent_ahead_move_to_a_worker_that_is_free(served):
    served.start_worker("--hostname=slow", cpus=1)
    script = f"if [ $HQ_TASK_ID = 50 ]; then echo >> stuck; {UNTIL_GO}; fi"
    job = served.submit_script(script, "--array=1-100")
    served.await_lines("stuck", 1)
    served.start_worker(cpus=1)
    eventually(lambda: served.counts(job) == {"finished": 99, "running": 1})


def test_a_graph_in_an_open_job_goes_on_after_a_crash(staffed):
    def task(number, script, deps):
        command = f'["sh", "-c", "echo {number} >> ran; {script}"]'
        return f"[[task]]\nid = {number}\ncommand = {command}\ndeps = {deps}\n"

    graph = task(1, UNTIL_GO, []) + task(2, "false", [1]) + task(3, "", [2]) + task(4, "", [1])
    (staffed.work / "graph.toml").write_text(graph)
    job = staffed.json("job", "open")["id"]
    staffed.run("job", "submit-file", "graph.toml", f"--job={job}")
    staffed.await_lines("ran", 1)
    staffed.end_server()
    (staffed.work / "go").touch()
    staffed.start_server()
    staffed.submit_script("echo $HQ_TASK_ID >> ran", f"--job={job}")
    staffed.run("job", "close", job)
    assert staffed.wait(job) == {"finished": 3, "failed": 1, "aborted": 1}
    assert sorted(staffed.lines("ran")) == ["1", "2", "4", "5"]


def test_entries_in_many_parts_survive_a_prune_and_a_crash(served):
    lines = [f"{number}{'x' * 100_000}" for number in range(30)]
    (served.work / "list").write_text("\n".join(lines))
    job = served.submit_script("echo $HQ_ENTRY > $HQ_TASK_ID.entry", "--each-line=list")
    served.run("journal", "prune")
    served.end_server()
    served.start_server()
    served.start_worker()
    assert served.wait(job) == {"finished": 30}
    assert [served.lines(f"{number}.entry")[0] for number in range(30)] == lines
