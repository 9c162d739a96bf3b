"""Inputs and outputs, on workers from which the submitter's files are really hidden."""

import functools
import hashlib
import os
import random
import signal
from pathlib import Path

import pytest
from lab.cluster import eventually, parse_record
from lab.distant import start_distant_worker

MIB = 1 << 20
WINDOW = 4 * MIB  # What may be under way, and so be sent again.


@pytest.fixture
def distant(cluster, own_namespaces):
    """Starts a worker that has no shared disk."""
    return functools.partial(start_distant_worker, cluster, own_namespaces)


@pytest.fixture(params=["shared", "distant"])
def either(request, served):
    """A server with one worker of either kind, which must make no difference."""
    served.start_worker() if request.param == "shared" else request.getfixturevalue("distant")()
    return served


def write(cluster, name, data, mode=0o644):
    path = cluster.work / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    path.chmod(mode)
    return path


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def carried(cluster, worker=1):
    (found,) = (each for each in cluster.json("worker", "list", "--all") if each["id"] == worker)
    return found["files"]


def error_of(cluster, job):
    cluster.run("job", "wait", job, status=None)
    (task,) = cluster.tasks(job)
    assert task["state"] == "failed"
    return task["error"]


def waits_for(cluster, job):
    return cluster.json("job", "info", job)[0]["waits_for"] or ""


def parts(cluster):
    return list(cluster.work.rglob(".towline-part-*"))


def folders_on_worker(cluster):
    return [path for path in cluster.base.glob("disk/*/*") if path.is_dir()]


def test_a_job_gives_the_same_on_either_kind_of_worker(either):
    write(either, "data/tool", "#!/bin/sh\necho tool $1", 0o755)
    write(either, "data/deep/text", "text")
    (either.work / "data/empty").mkdir()
    (either.work / "data/link").symlink_to("deep/text")
    write(either, "results/earlier", "kept")
    for name in "ab":
        write(either, f"seeds/{name} 1", name)
    write(either, "names", "a 1\nb 1\n")
    write(
        either,
        "job.sh",
        """#!/bin/sh -e
#HQ --input data --output results --output sums/%{TASK_ID}
test -d data/empty -a -L data/link
data/tool "$(cat data/link "$HQ_SUBMIT_DIR/seeds/$HQ_ENTRY")"
echo complaint >&2
mkdir -p results/$HQ_TASK_ID/nothing
cp data/tool results/$HQ_TASK_ID/tool
ln -s tool results/$HQ_TASK_ID/link
: > sums/$HQ_TASK_ID
""",
    )
    job = either.submit("--each-line=names", "--input=seeds/%{ENTRY}", either.work / "job.sh")
    assert either.output(job) == "tool texta\ntool textb\n"
    assert either.counts(job) == {"finished": 2}
    assert either.run("job", "cat", job, "stderr").stdout == "complaint\n" * 2
    assert sorted(os.listdir(either.work / "results")) == ["0", "1", "earlier"]
    result = either.work / "results/1"
    assert os.access(result / "tool", os.X_OK)
    assert (os.readlink(result / "link"), os.listdir(result / "nothing")) == ("tool", [])
    assert (either.work / "sums/1").read_bytes() == b""
    assert either.description(job)["outputs"] == ["results/", "sums/%{TASK_ID}"]


def test_missing_files_fail_the_task_alike(either):
    submitted = either.run("submit", "--input=absent", "true")
    assert "'absent' is not there" in submitted.stderr
    assert error_of(either, 1) == f"cannot find '{either.work}/absent': No such file or directory"

    job = either.submit("--output=never", "echo", "tried")
    assert f"did not make its output '{either.work}/never'" in error_of(either, job)
    assert either.run("job", "cat", job, "stdout").stdout == "tried\n"

    write(either, "names", "../secret\n")
    job = either.submit("--each-line=names", "--input=%{ENTRY}", "true")
    assert "'../secret' is not a path down from the submit directory" in error_of(either, job)


def test_a_missing_output_fails_the_task_and_spares_the_others(either):
    outputs = [f"--output={name}" for name in ("typo", "big", "folder/", "typo2")]
    job = either.submit(*outputs, "sh", "-c", "echo result | tee big folder/a")
    cause = f"it exited with 0, but did not make its output '{either.work}/typo' or 1 more"
    assert error_of(either, job) == cause
    assert either.lines("big") == either.lines("folder/a") == ["result"]
    assert either.run("job", "cat", job, "stdout").stdout == "result\n"


@pytest.mark.parametrize("also", [[], ["--output=typo"]])
def test_only_what_cannot_travel_is_left_out(served, distant, also):
    distant()
    script = """mkdir res/sub; echo result | tee res/a res/sub/z; ln -s a res/near
        ln -s $PWD/res/a res/latest; mkfifo res/sub/pipe pipe"""
    job = served.submit("--output=res/", "--output=pipe", *also, "sh", "-c", script)
    error = error_of(served, job)
    assert "res/latest may lead out" in error and error.endswith("(and 2 more)")
    assert ("did not make its output" in error) == bool(also)
    found = sorted(str(path.relative_to(served.work)) for path in served.work.glob("res/**/*"))
    assert found == ["res/a", "res/near", "res/sub", "res/sub/z"]
    assert served.lines("res/near") == served.lines("res/sub/z") == ["result"]
    assert not (served.work / "pipe").exists() and not parts(served)


def test_a_submit_warns_of_what_a_distant_worker_will_lack(served):
    for name in ("a.py", "run.sh", "data/x", "data/y", "sub/b.py", "out/old", "in/1"):
        write(served, name, "#!/bin/sh\n", 0o755)
    write(served, "names", "data/x\n")
    here = served.work
    for words, warning in [
        (["python3", "a.py"], "add --input a.py"),
        (["bash", "./run.sh", "a.py"], "'run.sh' (and 1 more)"),
        (["--input=data/x", "tool", "--from=data/y"], "add --input data/y"),
        (["--cwd=sub", "python3", "b.py"], "add --input sub/b.py"),
        (["--output=.", "python3", "a.py"], "add --input a.py"),
        (["--input=data", "cat", here / "data/x"], "has an absolute path"),
        (["sh", "-c", f"wc <{here}/a.py"], "has an absolute path"),
        (["--cwd=/", "true"], "outside the submit directory"),
        ([here / "run.sh", "absent", ".", "out/old", f"{here}2/a.py", "/etc/passwd"], None),
        (["--input=a.py", "python3", "./a.py"], None),
        (["--input=.", "python3", "a.py"], None),
        (["--input=data/x", "ls", "data"], None),
        (["--array=1", "--input=in/%{TASK_ID}", "cat", "in/1"], None),
        (["--each-line=names", "--input=%{ENTRY}", "cat", "data/x"], None),
    ]:
        said = served.run("submit", "--output=out", *words).stderr
        assert said.count("without a shared disk") == (warning is not None), (words, said)
        assert (warning or "") in said
    plain = served.run("submit", "--cwd=/", "cat", "a.py", here / "a.py")
    assert "shared disk" not in plain.stderr


def test_a_graph_passes_files_along(either):
    write(either, "upper", "#!/bin/sh\ntr a-z A-Z < ../one > ../two", 0o755)
    job = either.submit_file("""
        [[task]]
        id = 1
        command = ["sh", "-c", "echo word > one"]
        outputs = ["one"]
        [[task]]
        deps = [1]
        cwd = "sub"
        command = ["../upper"]
        inputs = ["one"]
        outputs = ["two"]
    """)
    assert either.wait(job) == {"finished": 2}
    assert either.lines("two") == ["WORD"]


@pytest.mark.parametrize("path", ["../up", "a/../b", "/etc/passwd", ""])
def test_a_path_out_of_the_submit_directory_is_refused(cluster, path):
    for flag in ("--input", "--output"):
        assert f"{flag}: " in cluster.run("submit", f"{flag}={path}", "true", status=2).stderr
    write(cluster, "job.toml", f'[[task]]\ncommand = ["true"]\noutputs = ["{path}"]')
    assert "line 3: `outputs`" in cluster.run("job", "submit-file", "job.toml", status=1).stderr


def test_plain_jobs_work_and_see_nothing_of_the_submitter(served, distant):
    distant()
    secret = write(served, "secret", "x")
    job = served.submit("--output=half", "sh", "-c", f"echo half | tee half; cat {secret}")
    assert error_of(served, job) == "exit code 1"
    assert served.run("job", "cat", job, "stdout").stdout == "half\n"
    assert "No such file" in served.run("job", "cat", job, "stderr").stdout
    assert not (served.work / "half").exists()

    log = served.base / "elsewhere/log"
    served.wait(served.submit(f"--log={log}", "sh", "-c", "echo out; echo err >&2"))
    assert log.read_text() == "out\nerr\n"
    served.wait(served.submit("--stream=logs", "--array=1-3", "sh", "-c", "echo $HQ_TASK_ID"))
    assert served.run("output-log", "logs", "cat", 3, "stdout").stdout == "1\n2\n3\n"
    ran = served.run("run", "--input=secret", "--output=copy", "sh", "-c", "tee copy < secret")
    assert (ran.stdout, served.lines("copy")) == ("x", ["x"])

    assert "outside the submit directory" in error_of(served, served.submit("--cwd=/", "true"))
    eventually(lambda: not folders_on_worker(served))
    distant()
    assert "--no-shared-disk" in waits_for(served, served.submit("--nodes=2", "true"))


def test_an_input_is_sent_once_and_tasks_cannot_spoil_it(served, distant):
    worker = distant()
    data = noise(MIB)
    write(served, "big", data)
    script = "sha256sum < big; echo spoilt > big"
    job = served.submit("--array=1-20", "--input=big", "sh", "-c", script)
    assert served.output(job) == f"{hashlib.sha256(data).hexdigest()}  -\n" * 20
    assert (served.work / "big").read_bytes() == data

    write(served, "big", "changed")
    assert served.output(served.submit("--input=big", "cat", "big")) == "changed"
    for cached in served.base.glob("disk/*/input.*"):
        cached.unlink()
    assert served.output(served.submit("--input=big", "cat", "big")) == "changed"
    assert parse_record(served.run("worker", "info", 1).stdout)["Inputs received"] == "1024.01 KiB"

    served.run("worker", "stop", 1)
    assert worker.wait(30) == 0
    served.run("journal", "flush")
    served.end_server()
    served.start_server()
    assert carried(served)["input_bytes"] == MIB + 2 * len("changed")
    eventually(lambda: not os.listdir(served.base / "disk"))


def test_the_cache_keeps_its_bound_and_a_larger_input_passes(served, distant):
    distant("--input-cache=2MiB")
    for name, size in [("a", MIB), ("b", MIB), ("c", MIB), ("huge", 3 * MIB)]:
        write(served, name, noise(size, name))
    sent = []
    for name in ["a", "b", "a", "c", "a", "b", "huge"]:
        assert served.wait(served.submit(f"--input={name}", "test", "-s", name)) == {"finished": 1}
        sent.append(carried(served)["input_bytes"] // MIB)
    assert sent == [1, 2, 2, 3, 3, 4, 7]
    eventually(lambda: not list(served.base.glob("disk/*/input.*")))


def test_links_lead_nowhere_else(served, distant):
    distant()
    outside = served.base / "outside"
    outside.mkdir()
    (outside / "reference").write_text("far")
    write(served, "data/plain", "")
    (served.work / "data/far").symlink_to(outside / "reference")
    assert "data/far may lead out" in error_of(served, served.submit("--input=data", "true"))
    job = served.submit("--input=data", "--input=data/far", "cat", "data/far")
    assert served.output(job) == "far"

    job = served.submit("--output=out/", "sh", "-c", "echo said; ln -s /etc out/link")
    assert "out/link may lead out" in error_of(served, job)
    assert served.run("job", "cat", job, "stdout").stdout == "said\n"

    (served.work / "out/sub").symlink_to(outside)
    job = served.submit("--output=out", "sh", "-c", "mkdir out/sub; touch out/a out/sub/b")
    assert "out/sub is in the way" in error_of(served, job)
    assert os.listdir(outside) == ["reference"]
    eventually(lambda: os.listdir(served.work / "out") == ["sub"])


def test_an_untouched_input_does_not_come_back(served, distant):
    distant()
    write(served, "state/mine", "old")
    write(served, "state/theirs", "old")
    go = served.base / "go"
    script = f"echo new > state/mine; until [ -e {go} ]; do sleep 0.02; done"
    job = served.submit_script(script, "--input=state", "--output=state")
    eventually(lambda: served.counts(job) == {"running": 1})
    write(served, "state/theirs", "newer")
    go.touch()
    assert served.wait(job) == {"finished": 1}
    assert (served.lines("state/mine"), served.lines("state/theirs")) == (["new"], ["newer"])


@pytest.fixture
def relay(served, distant, relay_to):
    """The way of the only worker to the server."""
    relay = relay_to("worker")
    served.worker = distant(env=relay.env)
    return relay


def stall(relay, after):
    relay.silent_after = relay.forwarded + after
    relay.is_silent = False
    eventually(lambda: relay.is_silent)


def test_transfers_go_on_where_a_crash_left_them(served, relay):
    size = 24 * MIB
    data = noise(size)
    write(served, "big", data)
    relay.is_silent = True
    job = served.submit_script("cp big copy", "--input=big", "--output=copy")
    stall(relay, size // 2)
    assert waits_for(served, job) == "the inputs of task 0 are on their way to worker 1"
    assert "on their way" in served.run("task", "explain", job, 0).stdout
    served.end_server()
    served.start_server()

    stall(relay, size + WINDOW)
    assert waits_for(served, job) == "the outputs of task 0 are on their way from worker 1"
    assert parts(served) and not (served.work / "copy").exists()
    served.end_server()
    served.start_server()
    relay.reset_every = 0.2
    relay.is_silent = False

    assert served.wait(job) == {"finished": 1}
    assert (served.work / "copy").read_bytes() == data
    assert not parts(served)
    files = carried(served)
    assert size <= files["input_bytes"] <= size + WINDOW
    assert size <= files["output_bytes"] <= size + WINDOW


def test_a_cancel_ends_transfers_and_leaves_nothing(served, relay):
    write(served, "big", noise(8 * MIB))
    for flag, script in [("--input=big", "true"), ("--output=out", "head -c 8M /dev/zero > out")]:
        relay.is_silent = True
        job = served.submit_script(script, flag)
        stall(relay, 2 * MIB)
        served.run("job", "cancel", job)
        relay.is_silent = False
        assert served.output(served.submit("--cpus=2", "echo", "next")) == "next\n"
        eventually(lambda: not parts(served) and not folders_on_worker(served))
    assert not (served.work / "out").exists()


def test_a_worker_that_must_leave_delivers_first(served, relay):
    relay.is_silent = True
    job = served.submit_script("head -c 8M /dev/zero > out", "--output=out")
    stall(relay, 2 * MIB)
    served.worker.send_signal(signal.SIGTERM)
    relay.is_silent = False
    assert served.worker.wait(30) == 0
    assert served.counts(job) == {"finished": 1}
    assert (served.work / "out").stat().st_size == 8 * MIB


def test_outputs_wait_for_room_on_the_server(cluster, distant, own_namespaces):
    (cluster.work / "small").mkdir()
    mount = 'mount -t tmpfs -o size=1m none small && exec "$0" "$@"'
    server = cluster.start_server(prefix=[*own_namespaces, "sh", "-c", mount])
    small = Path(f"/proc/{server.pid}/cwd/small")
    (small / "filler").write_bytes(bytes(MIB // 2))
    distant()
    job = cluster.submit_script("head -c 768K /dev/zero > small/out", "--output=small/out")
    eventually(lambda: "No space left" in waits_for(cluster, job))
    assert not (small / "out").exists()
    (small / "filler").unlink()
    assert cluster.wait(job) == {"finished": 1}
    assert [(path.name, path.stat().st_size) for path in small.iterdir()] == [("out", 768 << 10)]


def test_a_full_worker_empties_its_cache_before_it_fails_a_task(served, distant):
    distant(disk_size="5m")
    for name, size in [("a", 2 * MIB), ("b", 2 * MIB), ("huge", 6 * MIB)]:
        write(served, name, noise(size, name))
    for name in "ab":
        assert served.wait(served.submit(f"--input={name}", "true")) == {"finished": 1}
    error = error_of(served, served.submit("--input=huge", "true"))
    assert "no room for the inputs" in error and "--work-dir" in error
    assert served.output(served.submit("echo", "still works")) == "still works\n"


def test_the_server_keeps_one_thread_for_files_and_none_for_compaction(served, distant):
    def threads():
        return len(os.listdir(f"/proc/{served.server.pid}/task"))

    distant()
    at_rest = threads()
    write(served, "data", noise(MIB))
    assert served.wait(served.submit("--array=1-8", "--input=data", "true")) == {"finished": 8}
    served.run("journal", "prune")
    eventually(lambda: threads() <= at_rest + 1)


def test_the_server_keeps_no_buffers_for_workers_that_have_had_files(served, distant):
    def memory():
        status = Path(f"/proc/{served.server.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) << 10

    workers = 12
    for number in range(workers):
        distant(f"--resource=own{number}=sum(1)")
    write(served, "data", noise(2 * MIB))
    before = memory()
    for number in range(workers):
        flags = [f"--resource=own{number}=1", "--input=data", "--output=copy"]
        assert served.wait(served.submit(*flags, "cp", "data", "copy")) == {"finished": 1}
    eventually(lambda: memory() < before + MIB + workers * (40 << 10))
