"""Very short tasks run back to back in one shepherd. Nothing else about them may change."""

import resource
import signal

import pytest
from lab.cluster import PROGRAM, eventually, is_alive

TASKS = 900
ARRAY = f"--array=1-{TASKS}"
NOTE = "echo $HQ_TASK_ID >> ran"
ALL = list(range(1, TASKS + 1))


@pytest.fixture
def sprinting(served):
    """A worker with one cpu, which must have run a sprint by the end of the test."""
    served.worker = served.start_worker("--debug", cpus=1)
    yield served
    assert "starts a sprint" in served.worker.log.read_text()


def ran(cluster):
    return [int(line) for line in cluster.lines("ran")]


def ids_in(cluster, job, state):
    return [task["id"] for task in cluster.tasks(job) if task["state"] == state]


def test_each_task_has_its_own_variables_files_stdin_and_times(sprinting):
    script = 'read -r word; echo "$word $HQ_TASK_ID"'
    flags = (ARRAY, "--stdin", "--stdout=%{TASK_ID}.out", "--stderr=none")
    sprinting.run("submit", *flags, "sh", "-c", script, input="hello\n")
    assert sprinting.wait(1) == {"finished": TASKS}
    assert [sprinting.lines(f"{task}.out") for task in ALL] == [[f"hello {task}"] for task in ALL]
    tasks = sprinting.tasks(1)
    assert len({task["started_at"] for task in tasks}) == TASKS
    assert all(task["started_at"] != task["finished_at"] for task in tasks)


def test_one_sprint_takes_more_than_its_board_holds(sprinting):
    assert sprinting.wait(sprinting.submit_script("true", "--array=1-5000")) == {"finished": 5000}
    between = sprinting.worker.log.read_text().split("starts a sprint")
    assert max(each.count("has ended") for each in between) > 256


def test_entries_of_any_size_arrive_whole(sprinting):
    sizes = [40_000 if task % 100 == 0 else task * 7 % 3000 // 500 * 500 for task in ALL]
    (sprinting.work / "lines").write_text("".join("x" * size + "y\n" for size in sizes))
    script = "echo $HQ_TASK_ID ${#HQ_ENTRY} ${#TOWLINE_ENTRY} >> ran"
    assert sprinting.wait(sprinting.submit_script(script, "--each-line=lines")) == {
        "finished": TASKS
    }
    expected = [f"{task} {size + 1} {size + 1}" for task, size in enumerate(sizes)]
    assert sorted(sprinting.lines("ran")) == sorted(expected)


def test_each_task_leads_a_session(sprinting):
    script = 'read -r pid _ _ _ _ session _ < /proc/$$/stat; [ "$session" = "$pid" ]'
    assert sprinting.wait(sprinting.submit_script(script, ARRAY)) == {"finished": TASKS}


@pytest.mark.parametrize(
    "mishap", ["exit 3", "kill -KILL $PPID; exec sleep 1000", "exec sleep 1000"]
)
def test_only_the_task_at_fault_fails(sprinting, mishap):
    script = f"{NOTE}; case $HQ_TASK_ID in 301|555|808) {mishap};; esac"
    job = sprinting.submit_script(script, ARRAY, "--time-limit=2s")
    assert sprinting.wait(job) == {"finished": TASKS - 3, "failed": 3}
    assert ids_in(sprinting, job, "failed") == [301, 555, 808]
    assert sorted(ran(sprinting)) == ALL


def test_a_long_task_among_them_is_shown_and_keeps_none_from_another_worker(sprinting):
    script = f"{NOTE}; [ $HQ_TASK_ID != 555 ] || {{ echo $$ > pid; exec sleep 1000; }}"
    job = sprinting.submit_script(script, ARRAY)
    (pid,) = sprinting.await_lines("pid", 1)
    eventually(lambda: ids_in(sprinting, job, "running") == [555])
    sprinting.start_worker()
    eventually(lambda: sprinting.counts(job) == {"finished": TASKS - 1, "running": 1})
    assert sorted(ran(sprinting)) == ALL
    sprinting.run("job", "cancel", job)
    eventually(lambda: not is_alive(pid))


def test_their_job_is_shown_as_running(sprinting):
    job = sprinting.submit_script("true", "--array=1-1000000")
    eventually(lambda: sprinting.counts(job).get("finished", 0) > 200)
    shown = [sprinting.counts(job).get("running", 0) for _ in range(20)]
    assert max(shown) == 1
    assert sum(shown) > 10


def test_a_task_among_them_can_notify(sprinting):
    script = "case $HQ_TASK_ID in *50) exec $HQ task notify hello;; esac"
    assert sprinting.wait(sprinting.submit_script(script, ARRAY)) == {"finished": TASKS}


def test_a_worker_that_leaves_reports_all_that_have_ended(sprinting):
    script = f"{NOTE}; [ $HQ_TASK_ID.$HQ_INSTANCE_ID != 555.0 ] || kill {sprinting.worker.pid}"
    job = sprinting.submit_script(script, ARRAY)
    assert sprinting.worker.wait(30) == 0
    sprinting.start_worker()
    assert sprinting.wait(job) == {"finished": TASKS}
    assert set(ran(sprinting)) == set(ALL)
    assert len(ran(sprinting)) <= TASKS + 1  # It has stopped one.


def test_a_killed_worker_starts_no_more_of_them(sprinting):
    kill = f"kill -KILL {sprinting.worker.pid}; exec sleep 1000"
    job = sprinting.submit_script(f"{NOTE}; [ $HQ_TASK_ID != 555 ] || {{ {kill}; }}", ARRAY)
    assert sprinting.worker.wait(30) == -signal.SIGKILL
    eventually(lambda: sprinting.worker_states() == ["connection_lost"])
    assert ran(sprinting)[-1] == 555
    assert "failed" not in sprinting.counts(job)


@pytest.mark.parametrize(("limit", "most_workers"), [(1, 1), (3, 4)])
def test_one_that_kills_its_worker_at_once_reaches_its_crash_limit(served, limit, most_workers):
    script = "[ $HQ_TASK_ID != 555 ] || { kill -KILL $WORKER; exec sleep 1000; }"
    job = served.submit_script(script, ARRAY, f"--crash-limit={limit}")
    start = f"WORKER=$$ exec {PROGRAM} worker start --cpus=1 --idle-timeout=1s"
    lost = 0
    while served.run("-c", start, program="sh", status=None).returncode == -signal.SIGKILL:
        lost += 1
        assert lost <= most_workers
        eventually(lambda: "running" not in served.worker_states())
    assert served.wait(job) == {"finished": TASKS - 1, "failed": 1}
    assert ids_in(served, job, "failed") == [555]


def test_they_run_one_by_one_where_no_memory_can_be_shared(served):
    worker = served.start_worker(cpus=1)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, 0))
    assert served.wait(served.submit_script(NOTE, ARRAY)) == {"finished": TASKS}
    assert sorted(ran(served)) == ALL


def test_none_runs_unseen_once_the_shared_memory_is_gone(served):
    worker = served.start_worker(cpus=1)
    assert served.wait(served.submit_script("true", ARRAY)) == {"finished": TASKS}
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, 0))
    # A sprint that begins with a failure makes the worker drop its board.
    script = f"{NOTE}; [ $HQ_TASK_ID -gt 300 ] || [ $((HQ_TASK_ID % 3)) != 0 ]"
    job = served.submit_script(script, ARRAY)
    assert served.wait(job) == {"finished": TASKS - 100, "failed": 100}
    assert sorted(ran(served)) == ALL
