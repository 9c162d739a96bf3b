"""The Python API that HyperQueue has too."""

import os
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import towline
from lab.cluster import eventually, is_alive
from towline import Client, Job, LocalCluster, TowlineError
from towline.client import FailedJobsException
from towline.cluster import WorkerConfig
from towline.ffi.protocol import ResourceRequest
from towline.output import StdioDef
from towline.task.function import PythonEnv
from towline.validation import ValidationException
from towline.visualization import visualize_job


@pytest.fixture
def client(staffed, monkeypatch):
    monkeypatch.chdir(staffed.work)
    return Client(staffed.dir, PythonEnv(python_bin=sys.executable))


def run(client, job):
    submitted = client.submit(job)
    assert client.wait_for_jobs([submitted])
    return submitted


def test_programs_with_their_settings(staffed, client):
    job = Job(default_env={"A": "job", "B": "job"}, default_workdir="inner")
    first = job.program(["sh", "-c", "echo $A $B; cat"], env={"B": "task"}, stdin=b"\0\xff")
    job.program(["cat", "0.stdout"], deps=[first], stdout=Path("copy"), stderr=None)
    job.program(
        ["sh", "-c", "ls $HQ_TASK_DIR"], task_dir=True, stdout=StdioDef.remove_if_finished()
    )
    job.program("pwd", cwd=staffed.work, stdout="where", stderr=None)
    run(client, job)
    inner = staffed.work / "inner"
    assert (inner / "copy").read_bytes() == b"job task\n\0\xff"
    assert {path.name for path in inner.iterdir()} == {"0.stdout", "0.stderr", "copy", "2.stderr"}
    assert staffed.lines("where") == [str(staffed.work)]
    assert staffed.json("job", "list", "--all")[0]["name"] == "PyAPI job"
    assert job.task_by_id(1).dependencies == (first,)


def test_requests_and_their_variants(staffed, client):
    staffed.start_worker("--resource=licences=sum(4)")
    variants = [
        ResourceRequest(cpus=64),
        ResourceRequest(cpus="all", resources={"licences": 1.5}, min_time=timedelta(minutes=1)),
    ]
    job = Job()
    job.program(
        ["sh", "-c", "echo $HQ_RESOURCE_REQUEST_licences $OMP_NUM_THREADS"], resources=variants
    )
    run(client, job)
    assert staffed.lines("0.stdout") == ["1.5 compact 2"]


def test_a_tiny_amount_is_still_asked_for(staffed, client):
    staffed.start_worker("--resource=licences=sum(4)")
    job = Job()
    request = ResourceRequest(resources={"licences": 1e-6})
    job.program(["sh", "-c", "echo $HQ_RESOURCE_REQUEST_licences"], resources=request)
    run(client, job)
    assert staffed.lines("0.stdout") == ["0.0001 compact"]


def test_functions_and_their_failures(staffed, client):
    def divide(by, *, into):
        Path(into).write_text(str(6 // by))

    job = Job(max_fails=None)
    job.function(divide, args=[2], kwargs={"into": "three"})
    job.function(divide, args=[0], kwargs={"into": "never"})
    submitted = client.submit(job)
    assert client.wait_for_jobs([submitted], raise_on_error=False) is False
    with pytest.raises(
        FailedJobsException, match=r"(?s)task divide/1: .*ZeroDivisionError"
    ) as failure:
        client.wait_for_jobs([submitted])
    assert staffed.lines("three") == ["3"]
    assert failure.value.failed_tasks == {submitted.id: client.get_failed_tasks(submitted)}
    context = failure.value.failed_tasks[submitted.id][1]
    assert (context.cwd, context.stderr) == (str(staffed.work), str(staffed.work / "1.stderr"))


def test_a_prologue_runs_first(staffed, client):
    job = Job()
    job.function(lambda: print(os.environ["GREETING"]))
    run(Client(staffed.dir, PythonEnv(sys.executable, prologue="export GREETING=hello")), job)
    assert staffed.lines("0.stdout") == ["hello"]


def test_only_a_job_that_has_ended_is_forgotten(staffed, client):
    job = Job()
    job.program(["sleep", "1000"])
    submitted = client.submit(job)
    with pytest.raises(TowlineError, match="has not ended"):
        client.forget(submitted)
    staffed.run("job", "cancel", submitted.id)
    with pytest.raises(FailedJobsException, match="job 1 was canceled"):
        client.wait_for_jobs([submitted])
    client.forget(submitted.id)
    assert staffed.json("job", "list", "--all") == []


@pytest.mark.parametrize(
    ("args", "settings", "remedy"),
    [
        (["echo", 1], {}, "must be a string"),
        ([], {}, "name a program"),
        ("true", {"stdout": 1}, "a path, a StdioDef or None"),
        ("true", {"deps": [Job().program("true")]}, "not a task of this job"),
        ("true", {"resources": ResourceRequest(cpus="lots")}, "task 0: .*lots"),
        ("true", {"env": {"A=B": "C"}}, "contain '='"),
        (["a\0b"], {}, "null byte"),
    ],
)
def test_bad_tasks_are_refused(staffed, client, args, settings, remedy):
    job = Job()
    with pytest.raises(ValidationException, match=remedy):
        job.program(args, **settings)
        client.submit(job)
    assert staffed.json("job", "list", "--all") == []


def test_a_missing_server_and_an_empty_job(client, tmp_path):
    with pytest.raises(TowlineError, match="server start"):
        Client(tmp_path / "nothing")
    with pytest.raises(ValidationException, match="no tasks"):
        client.submit(Job())


def test_the_version_is_the_programs(cluster):
    assert towline.get_version() in cluster.run("--version").stdout


def test_a_graph_is_drawn(tmp_path):
    job = Job()
    job.program("b", deps=[job.program("a", name='the "first"')])
    visualize_job(job, tmp_path / "job.dot")
    assert (
        '0 [label="the \\"first\\""];\n  1 [label="1"];\n  0 -> 1;'
        in (tmp_path / "job.dot").read_text()
    )


def test_a_local_cluster(cluster, monkeypatch):
    monkeypatch.chdir(cluster.work)
    with LocalCluster(cluster.dir) as local:
        assert cluster.json("worker", "list") == []
        with pytest.raises(TowlineError, match="did not start"):
            LocalCluster(cluster.dir)
        local.start_worker(WorkerConfig(cores=3))
        job = Job()
        job.program(["echo", "hi"], resources=ResourceRequest(cpus=3))
        run(local.client(), job)
        pid = cluster.json("server", "info")["pid"]
    assert cluster.lines("0.stdout") == ["hi"] and not is_alive(pid)


WAITS = """
import sys, threading, time, towline
def tick():
    time.sleep(0.3)
    print("other threads run", flush=True)
cluster = towline.LocalCluster(sys.argv[1])
job = towline.Job()
job.program("true")
submitted = cluster.client().submit(job)
threading.Thread(target=tick).start()
cluster.client().wait_for_jobs([submitted])
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_wait_frees_the_gil_and_a_local_cluster_ends_with_its_program(cluster, how):
    command = [sys.executable, "-c", WAITS, cluster.dir]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=cluster.env, cwd=cluster.work, **pipes) as program:
        assert program.stdout.readline() == "other threads run\n"
        pid = cluster.json("server", "info")["pid"]
        program.send_signal(how)
        assert ("KeyboardInterrupt" in program.communicate(timeout=30)[1]) == (how == signal.SIGINT)
    eventually(lambda: not is_alive(pid))


INTERRUPTS_A_START = """
import signal, towline
signal.signal(signal.SIGALRM, signal.default_int_handler)
towline.cluster.PROGRAM = "./slow-start"
signal.alarm(1)
towline.LocalCluster()
"""


def test_ctrl_c_while_a_local_cluster_starts_leaves_nothing(cluster, tmp_path_factory):
    (cluster.work / "slow-start").write_text("#!/bin/sh\necho $$ > pid; exec sleep 60")
    (cluster.work / "slow-start").chmod(0o755)
    temporary = tmp_path_factory.mktemp("temporary")
    env = {"TMPDIR": str(temporary)}
    cluster.run("-c", INTERRUPTS_A_START, program=sys.executable, env=env, status=-signal.SIGINT)
    assert not is_alive(int(cluster.lines("pid")[0])) and not any(temporary.iterdir())


REENTERS = """
import os, signal, sys, towline
client, job = towline.Client(), towline.Job()
job.program("true")
signal.signal(signal.SIGALRM, lambda *_: client.submit(job))
os.kill(int(sys.argv[1]), signal.SIGSTOP)
signal.alarm(1)
client.submit(job)
"""


def test_a_signals_handler_that_uses_the_busy_client_gets_an_error(served):
    result = served.run("-c", REENTERS, served.server.pid, program=sys.executable, status=1)
    served.server.send_signal(signal.SIGCONT)
    assert "in the middle of a request" in result.stderr


EXITS_SLOWLY = """
import threading, time, towline
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(1)
client, job, slow = towline.Client(), towline.Job(), Slow()
job.program("true")
threading.Thread(target=client.wait_for_jobs, args=[[client.submit(job)]], daemon=True).start()
time.sleep(0.3)
"""


def test_a_program_can_exit_while_a_thread_waits(served):
    served.run("-c", EXITS_SLOWLY, program=sys.executable)
