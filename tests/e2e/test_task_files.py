"""Stdin, task directories, error files, notices and multi-node tasks."""

import hashlib
import os
import signal
from pathlib import Path

import pytest
from lab.cluster import children_of, eventually, parse_record

LINGER = 'touch "$HQ_TASK_DIR/file"; echo "$HQ_TASK_DIR" >> dirs; exec sleep 1000'


@pytest.fixture
def temp(served):
    """The temporary directory of the workers that are started from now on."""
    path = served.base / "temp"
    path.mkdir()
    served.env["TMPDIR"] = str(path)
    return path


def test_each_task_reads_all_of_stdin_and_cannot_change_it(staffed):
    data = os.urandom(3_000_000)
    script = "echo x > /dev/stdin; sha256sum >> sums"
    flags = ["--stdin", "--array=1-5", "--stdout=none", "--stderr=none"]
    staffed.run("submit", *flags, "sh", "-c", script, input=data, text=False)
    assert staffed.wait(1) == {"finished": 5}
    assert staffed.lines("sums") == [hashlib.sha256(data).hexdigest() + "  -"] * 5
    assert staffed.wait(staffed.submit_script('test -z "$(cat)"')) == {"finished": 1}


def test_a_task_directory_is_new_private_and_removed(served, temp):
    worker = served.start_worker()
    assert served.wait(served.submit_script('test -z "$HQ_TASK_DIR"')) == {"finished": 1}
    assert not list(temp.iterdir())

    script = """
    test -z "$(ls "$HQ_TASK_DIR")" && test "$(stat -c %a "$HQ_TASK_DIR")" = 700 || exit 1
    echo "$HQ_TASK_DIR" >> dirs; ln -s "$PWD" "$HQ_TASK_DIR/link"
    mkdir -p "$HQ_TASK_DIR/locked/deep" && chmod 0 "$HQ_TASK_DIR/locked"
    """
    assert served.wait(served.submit_script(script, "--task-dir", "--array=1-4")) == {"finished": 4}
    work_dir = Path(served.json("worker", "info", "1")[0]["configuration"]["work_dir"])
    assert {Path(each).parent for each in served.lines("dirs")} == {work_dir}
    assert len(set(served.lines("dirs"))) == 4
    assert work_dir.parent.parent == temp and not list(work_dir.iterdir())
    served.run("worker", "stop", "1")
    assert worker.wait(30) == 0
    assert not list(temp.iterdir())


@pytest.mark.parametrize("end", ["cancel", "time limit", "shepherd killed", "worker killed"])
def test_a_task_directory_is_removed_however_the_task_ends(served, end):
    scratch = served.base / "new/scratch"
    worker = served.start_worker("--work-dir", scratch)
    (scratch / "theirs").mkdir()
    limit = ["--time-limit=1s"] if end == "time limit" else []
    job = served.submit_script(LINGER, "--task-dir", *limit)
    assert Path(served.await_lines("dirs", 1)[0]).parent == scratch
    if end == "cancel":
        served.run("job", "cancel", job)
    if end == "shepherd killed":
        os.kill(children_of(children_of(worker.pid)[0])[0], signal.SIGKILL)
    if end == "worker killed":
        worker.kill()
    eventually(lambda: list(scratch.iterdir()) == [scratch / "theirs"])


def test_a_killed_worker_leaves_nothing_in_the_temporary_directory(served, temp):
    worker = served.start_worker()
    served.submit_script(LINGER, "--task-dir")
    served.await_lines("dirs", 1)
    worker.kill()
    eventually(lambda: not list(temp.iterdir()))


def test_a_work_directory_that_cannot_be_made_is_named(served, temp):
    (served.work / "file").touch()
    assert "file/sub" in served.run("worker", "start", "--work-dir=file/sub", status=1).stderr
    served.start_worker(env={"TMPDIR": str(served.work / "file")})
    job = served.submit_script("true", "--task-dir")
    assert served.wait(job) == {"failed": 1}
    assert "cannot make the task's directory" in served.tasks(job)[0]["error"]


def test_the_error_file_becomes_the_error(staffed):
    script = """case $HQ_TASK_ID in
    0) printf 'no convergence' > "$HQ_ERROR_FILENAME" ;;
    1) touch "$HQ_TASK_DIR/hq-error" ;;
    2) head -c 5000 /dev/zero | tr '\\0' x > "$HQ_ERROR_FILENAME" ;;
    3) mkfifo "$HQ_ERROR_FILENAME" ;;
    5) echo harmless > "$HQ_ERROR_FILENAME"; exit 0 ;;
    esac; exit 3"""
    job = staffed.submit_script(script, "--task-dir", "--array=0-5")
    assert staffed.wait(job) == {"failed": 5, "finished": 1}
    errors = [task.get("error") for task in staffed.tasks(job)]
    assert errors[0] == "no convergence"
    assert "empty" in errors[1] and "empty" in errors[3]
    assert errors[2].startswith("x" * 2048 + "\n") and "truncated" in errors[2]
    assert errors[4:] == ["exit code 3", None]


def test_notices_reach_the_submitter_in_order(staffed):
    script = 'for n in 1 2 3 "a b" "[x,y]" list; do "$HQ" task notify "$n" || exit 1; done'
    listener = """sh -c 'echo "$HQ_JOB_ID $HQ_TASK_ID $HQ_WORKER_ID $0" >> notices'"""
    staffed.run("submit", "--wait", "--array=7", "--on-notify", listener, "sh", "-c", script)
    assert staffed.lines("notices") == [f"1 7 1 {n}" for n in (1, 2, 3, "a b", "[x,y]", "list")]
    assert staffed.lines("job-1/7.stdout") == staffed.lines("job-1/7.stderr") == []


def test_only_a_running_task_can_notify(staffed):
    assert "only inside a task" in staffed.run("task", "notify", "hello", status=1).stderr
    job = staffed.submit_script('echo "$HQ_ACCESS_KEY" >> keys; exec sleep 1000', "--array=1-2")
    key, other = staffed.await_lines("keys", 2)
    assert key != other

    def notify(key, message="hello"):
        return staffed.run("task", "notify", message, env={"HQ_ACCESS_KEY": key}, status=None)

    assert notify(key, "x" * 1024).returncode == 0
    assert "limit is 1024" in notify(key, "x" * 1025).stderr
    assert "no task" in notify(key.replace(":", ":0")).stderr
    assert "not as a Towline worker sets it" in notify("nonsense").stderr
    staffed.run("job", "cancel", job)
    eventually(lambda: notify(key).returncode == 1)


def test_a_task_can_notify_while_the_server_is_down(staffed):
    script = (
        'echo >> log; until [ -e go ]; do sleep 0.02; done; "$HQ" task notify hi; echo $? >> log'
    )
    staffed.submit_script(script)
    staffed.await_lines("log", 1)
    staffed.end_server()
    (staffed.work / "go").touch()
    assert staffed.await_lines("log", 2)[1] == "0"


def test_a_multi_node_task_gets_the_nodes_of_one_group(served):
    names = ["a.cluster.example", "10.0.0.2", "c"]
    served.start_worker("--hostname=loner", "--group=other")
    for name in names:
        served.start_worker("--hostname", name, "--group=rack", "--resource=gpus/nvidia=[0]")
    script = 'cp "$HQ_HOST_FILE" "$HQ_NODE_FILE" .; env > env; ls "$HQ_TASK_DIR" > listing'
    job = served.submit_script(script, "--nodes=3")
    assert served.wait(job) == {"finished": 1}

    workers = served.tasks(job)[0]["workers"]
    assert sorted(workers) == [2, 3, 4]
    assert served.lines("hq-hostfile") == [names[worker - 2] for worker in workers]
    assert served.lines("hq-nodefile") == [["a", "10.0.0.2", "c"][worker - 2] for worker in workers]
    assert served.lines("listing") == ["hq-hostfile", "hq-nodefile"]
    env = served.lines("env")
    assert "HQ_NUM_NODES=3" in env and "TOWLINE_NUM_NODES=3" in env
    assert not [line for line in env if line.startswith(("HQ_CPUS", "HQ_RESOURCE", "CUDA_VISIBLE"))]


def start_multi_node_task(cluster):
    """Gives the job, and its root and other worker, each as an id and a process."""
    processes = {worker: cluster.start_worker() for worker in (1, 2)}
    script = "echo $HQ_INSTANCE_ID >> runs; until [ -e done ]; do sleep 0.02; done"
    job = cluster.submit_script(script, "--nodes=2")
    eventually(lambda: cluster.counts(job) == {"running": 1} and cluster.lines("runs"))
    return job, *((worker, processes[worker]) for worker in cluster.tasks(job)[0]["workers"])


def test_a_multi_node_task_takes_its_workers_whole(served):
    job, (root, _), (other, _) = start_multi_node_task(served)
    small = served.submit_script("test -e done")
    for worker, role in ((root, "main"), (other, "secondary")):
        info = served.json("worker", "info", worker)[0]
        assert info["runtime_info"] == {"MultiNodeTask": {"main_node": role == "main"}}
        record = parse_record(served.run("worker", "info", worker).stdout)
        assert record["Runtime Info"] == f"running multinode task; {role} node"
    (served.work / "done").touch()
    assert served.wait(job) == served.wait(small) == {"finished": 1}


def test_losing_the_root_runs_a_multi_node_task_again(served):
    job, (_, root), _ = start_multi_node_task(served)
    root.kill()
    eventually(lambda: served.counts(job) == {"waiting": 1})
    served.start_worker()
    assert served.await_lines("runs", 2) == ["0", "1"]


def test_losing_another_node_does_not_stop_a_multi_node_task(served):
    job, _, (_, other) = start_multi_node_task(served)
    other.kill()
    eventually(lambda: "connection_lost" in served.worker_states())
    (served.work / "done").touch()
    assert served.wait(job) == {"finished": 1}
    assert served.lines("runs") == ["0"]
