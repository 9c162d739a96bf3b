"""Each reason that `why` can give."""

import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, ROOT, eventually
from lab.distant import start_distant_worker
from lab.gpus import Gpus, zone_where
from lab.queues import FAST, add_queue, install

FOREVER = ("sleep", "1000")


def reasons(cluster, question):
    (answer,) = cluster.json("why", question)
    return {reason["kind"]: reason["text"] for reason in answer["reasons"]}


def because(cluster, question, kind, words):
    found = eventually(lambda: words in (now := reasons(cluster, question)).get(kind, "") and now)
    assert "unknown" not in found


def fill(cluster):
    job = cluster.submit("--cpus=2", *FOREVER)
    eventually(lambda: cluster.counts(job) == {"running": 1})
    return job


def test_every_kind_is_documented_and_tested():
    kinds = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/why.md").read_text(), re.M))
    source = "".join(path.read_text() for path in (ROOT / "src/core").glob("s[ce]*/*.cpp"))
    assert kinds >= set(re.findall(r'(?:Reason|return |pause = )\{\s*"(\w+)",', source)) != set()
    assert kinds == set(re.findall(r'because\(.*?, "([a-z_]+)", ', Path(__file__).read_text()))


def test_it_answers_in_plain_lines(staffed):
    assert staffed.run("why").stdout == "No task waits.\n"
    staffed.submit("--array=1-3", "--cpus=2", "--max-running=1", *FOREVER)
    eventually(lambda: staffed.counts(1) == {"running": 1, "waiting": 2})
    assert staffed.run("why").stdout == (
        "Job 1 (sleep): 2 waiting, 1 running\n"
        "  2 tasks: the job's --max-running is 1; "
        "`towline job edit 1 --max-running N` changes that\n"
    )
    because(staffed, "1.3", "max_running", "is 1")
    assert staffed.run("why", "last.1").stdout == "Task 1.1 is running on worker 1.\n"
    assert "has no task 9" in staffed.run("why", "1.9", status=1).stderr
    assert "no job 5" in staffed.run("why", "5", status=1).stderr


def test_what_the_job_itself_waits_for(served):
    served.submit_file('task = [{ command = ["a"] }, { command = ["b"], deps = [1] }]')
    because(served, 1, "no_worker", "towline worker start")
    because(served, "1.2", "dependency", "task 1 must finish first")
    because(served, served.submit("--after=1", "true"), "after", "after job 1")
    served.run("job", "hold", 1)
    because(served, 1, "held", "towline job release 1")
    assert "is held" in served.run("task", "explain", 1, 1).stdout


def test_a_shut_window(staffed):
    job = staffed.submit("--window=23:00-23:30", "true", env=zone_where("23:00", 3600))
    because(staffed, job, "window", "23:00")
    assert "is ready" not in staffed.run("task", "explain", job, 0).stdout


def test_retries(staffed):
    resting = staffed.submit("--retries=1", "--retry-delay=1h", "false")
    because(staffed, resting, "retry_delay", "due in")
    fill(staffed)
    staffed.start_worker()
    because(staffed, staffed.submit("--retries=1", "false"), "other_worker", "on worker 2")


def test_rivals(staffed):
    because(staffed, staffed.submit("--cpus=64", "true"), "too_large", "64 cpus")
    because(staffed, staffed.submit("--mem=999T", "true"), "too_large", "of memory")
    rival = fill(staffed)
    job = staffed.submit("--array=1-1000", "true")
    because(staffed, job, "busy", f"busy with job {rival}")
    staffed.submit("--array=1-1000", "--priority=9", "true")
    because(staffed, job, "priority", "priority 9 over 0")


def test_too_few_tasks_for_the_worker(served):
    served.start_worker("--min-utilization=1", cpus=4)
    because(served, served.submit("true"), "min_utilization", "--min-utilization")


def test_many_requests(served):
    task = '[[task]]\ncommand = ["true"]\npriority = {}\n'
    job = served.submit_file("".join(task.format(number) for number in range(70)))
    because(served, job, "more", "JOB.TASK")


def test_cards_that_others_hold(cluster):
    cluster.env |= Gpus(cluster.base / "gpus", PROGRAM, count=1).env
    cluster.start_server()
    cluster.start_worker()
    cluster.submit("--gpus=1", *FOREVER)
    because(cluster, cluster.submit("--gpus=1", "true"), "cards", "job 1")


def test_a_benched_node(served):
    served.start_worker(cpus=1, env={"CODE": "0"})
    served.start_worker("--resource=rare=sum(1)", cpus=1, env={"CODE": "1"})
    served.wait(served.submit_script("exit $CODE", "--array=1-500"))
    because(served, served.submit("--resource=rare=1", "true"), "benched", "worker unbench 2")


def test_the_queue_and_its_last_error(cluster):
    install(cluster, sbatch="echo 'Invalid account' >&2; exit 1", squeue="", sacct="", scancel="")
    cluster.start_server(env=FAST)
    add_queue(cluster, "slurm")
    because(cluster, cluster.submit("true"), "queue", "Invalid account")


def test_a_worker_that_does_not_answer(served):
    worker = served.start_worker("--heartbeat=500ms")
    worker.send_signal(signal.SIGSTOP)
    job = served.submit("true")
    because(served, job, "starting", "about to start")
    served.end_server()
    served.start_server()
    because(served, job, "contact", "out of contact")


def test_a_worker_without_room(staffed):
    limits = resource.prlimit(staffed.worker.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(staffed.worker.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    because(staffed, staffed.submit("true"), "no_room", "Too many open files")


def test_output_that_nobody_reads(staffed):
    staffed.spawn("run", "--array=1-5000", "seq", "20000", stdout=subprocess.PIPE)
    eventually(lambda: staffed.json("job", "list"))
    because(staffed, 1, "output", "yet to be read")


def test_inputs_on_their_way(served, own_namespaces, relay_to):
    relay = relay_to("worker")
    start_distant_worker(served, own_namespaces, env=relay.env)
    (served.work / "big").write_bytes(bytes(8 << 20))
    relay.silent_after = relay.forwarded + (1 << 20)
    because(served, served.submit("--input=big", "true"), "files", "on their way")


def test_a_full_disk(cluster, own_namespaces):
    (cluster.work / "small").mkdir()
    mount = 'mount -t tmpfs -o size=256k none small && exec "$0" "$@"'
    server = cluster.start_server("--journal=small/j", prefix=[*own_namespaces, "sh", "-c", mount])
    cluster.start_worker()
    job = cluster.submit_script("until [ -e go ]; do sleep 0.05; done", "--array=1-3000")
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{server.pid}/cwd/small/filler").write_bytes(bytes(1 << 20))
    (cluster.work / "go").touch()
    because(cluster, job, "disk", "No space left")
