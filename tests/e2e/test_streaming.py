"""`submit --stream` and `output-log`."""

import hashlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, ROOT, eventually, parse_record

FIXTURE = ROOT / "tests/fixtures/stream-1"


def stream(cluster, script, *flags, into="logs"):
    return cluster.submit("--stream", into, *flags, "sh", "-c", script)


def log(cluster, *args, **options):
    return cluster.run("output-log", "logs", *args, **options)


def peak_memory(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def test_output_goes_into_one_file_for_each_worker(served):
    for _ in range(2):
        served.start_worker(cpus=1)
    job = stream(served, "echo out $HQ_TASK_ID; echo err >&2; sleep 0.05", "--array=1-20")
    assert served.wait(job) == {"finished": 20}
    assert served.wait(stream(served, "echo more; exit 1")) == {"failed": 1}
    assert [path.name for path in served.work.iterdir()] == ["logs"]
    assert [(len(path.stem), path.suffix) for path in (served.work / "logs").iterdir()] == [
        (12, ".hqs")
    ] * 2
    assert log(served, "cat", 1, "stdout").stdout == "".join(f"out {n}\n" for n in range(1, 21))
    assert log(served, "cat", 1, "stderr").stdout == "err\n" * 20
    assert log(served, "cat", 1, "stdout", "--task=9,2-3").stdout == "out 9\nout 2\nout 3\n"
    assert log(served, "cat", 2, "stdout").stdout == "more\n"


def test_the_directory_takes_placeholders_and_a_channel_may_go_elsewhere(staffed):
    job = stream(staffed, "echo out; echo err >&2", "--stderr=err", into="%{SERVER_UID}/%{JOB_ID}")
    assert staffed.wait(job) == {"finished": 1}
    directory = f"{staffed.access()['server_uid']}/1"
    assert staffed.run("output-log", directory, "show").stdout == "1.0:0> out\n"
    assert staffed.lines("err") == ["err"]


def test_a_directory_that_was_removed_is_made_again(staffed):
    staffed.wait(stream(staffed, "echo first"))
    shutil.rmtree(staffed.work / "logs")
    staffed.wait(stream(staffed, "echo second"))
    assert log(staffed, "show").stdout == "2.0:0> second\n"


def test_much_output_passes_through_little_memory(staffed):
    before = peak_memory(staffed.worker.pid)
    job = stream(staffed, "head -c 150000000 /dev/urandom | tee copy")
    assert staffed.wait(job) == {"finished": 1}
    reader = staffed.spawn("output-log", "logs", "cat", 1, "stdout", stdout=-1)
    digest = hashlib.sha256(reader.stdout.read(149_000_000))
    if b"__asan_init" not in PROGRAM.read_bytes():  # The sanitizer holds on to what is freed.
        assert peak_memory(staffed.worker.pid) - before < 60e6 and peak_memory(reader.pid) < 60e6
    digest.update(reader.stdout.read())
    assert digest.digest() == hashlib.sha256((staffed.work / "copy").read_bytes()).digest()
    shutil.rmtree(staffed.work)
    staffed.work.mkdir()


@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGTERM])
def test_a_stream_is_readable_up_to_the_cut_until_it_is_superseded(staffed, by):
    job = stream(staffed, "echo run $HQ_INSTANCE_ID; [ $HQ_INSTANCE_ID = 1 ] || exec sleep 1000")
    eventually(lambda: log(staffed, "show", status=None).stdout)
    staffed.worker.send_signal(by)
    staffed.worker.wait(30)
    assert "--allow-unfinished" in log(staffed, "cat", job, "stdout", status=1).stderr
    assert log(staffed, "cat", job, "stdout", "--allow-unfinished").stdout == "run 0\n"

    staffed.start_worker()
    assert staffed.wait(job) == {"finished": 1}
    assert log(staffed, "cat", job, "stdout").stdout == "run 1\n"
    summary = staffed.json("output-log", "logs", "summary")["summary"]
    assert (summary["n_opened"], summary["n_superseded"], summary["superseded_stdout_size"]) == (
        0,
        1,
        6,
    )


def test_a_write_error_fails_the_task_and_stops_it(staffed):
    (staffed.work / "logs").touch()
    job = stream(staffed, "[ $HQ_TASK_ID = 1 ] || exec sleep 1000", "--array=1-2")
    assert staffed.wait(job) == {"failed": 2}
    assert all(
        "logs" in task["error"] and "Not a directory" in task["error"]
        for task in staffed.tasks(job)
    )
    (staffed.work / "logs").unlink()
    assert staffed.wait(stream(staffed, "echo fine")) == {"finished": 1}


def test_a_full_disk_spoils_nothing_that_was_written_before_or_after(served):
    served.start_worker(prefix=["sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=100000 "$0" "$@"'])
    for script, state in (
        ("echo a", "finished"),
        ("head -c 200000 /dev/zero", "failed"),
        ("echo b", "finished"),
    ):
        assert served.wait(stream(served, script)) == {state: 1}
    assert "File too large" in served.tasks(2)[0]["error"]
    results = [log(served, "cat", job, "stdout") for job in (1, 3)]
    assert [(each.stdout, each.stderr) for each in results] == [("a\n", ""), ("b\n", "")]


def test_a_hung_directory_stalls_only_the_tasks_that_stream_to_it(served):
    worker = served.start_worker(cpus=3)
    served.wait(stream(served, "true"))
    (file,) = (served.work / "logs").iterdir()
    file.unlink()
    os.mkfifo(file)  # Opening it blocks, as on a dead mount.
    ended = stream(served, "echo >> ended")
    chatty = stream(served, "head -c 100000000 /dev/zero; echo >> ended")
    served.await_lines("ended", 1)
    elsewhere = stream(served, "echo fine", "--array=1-20", "--cpus=2", into="other")
    assert served.wait(elsewhere) == {"finished": 20}
    assert served.counts(ended) == served.counts(chatty) == {"running": 1}
    assert len(served.lines("ended")) == 1

    served.run("job", "cancel", chatty)
    assert served.wait(served.submit_script("true", "--cpus=all")) == {"finished": 1}
    served.run("worker", "stop", "1")
    assert worker.wait(30) == 0


def test_the_streams_of_several_servers_must_be_told_apart(staffed):
    shutil.copytree(FIXTURE, staffed.work / "logs")
    staffed.wait(stream(staffed, "echo new"))
    uid = staffed.access()["server_uid"]
    assert uid in log(staffed, "jobs", status=1).stderr
    assert staffed.run("output-log", "--server-uid", uid, "logs", "show").stdout == "1.0:0> new\n"
    assert "only of" in log(staffed, "jobs", "--server-uid=nobody", status=1).stderr


@pytest.fixture
def kept(cluster):
    """The files of format 1. Task 12 of job 1 ran twice, and job 10 never ended."""
    shutil.copytree(FIXTURE, cluster.work / "logs")
    return cluster


def test_summary(kept):
    assert parse_record(log(kept, "summary").stdout) == {
        "Path": "logs",
        "Files": "2",
        "Jobs": "2",
        "Tasks": "3",
        "Opened streams": "1",
        "Stdout/stderr size": "20 B / 2.50 KiB",
        "Superseded streams": "1",
        "Superseded stdout/stderr size": "4 B / 0 B",
    }
    counts = dict(files=2, jobs=2, tasks=3, streams=4, opened=1, superseded=1)
    sizes = dict(stdout=20, stderr=2560, superseded_stdout=4, superseded_stderr=0)
    assert kept.json("output-log", "logs", "summary") == {
        "filename": "logs",
        "summary": {f"n_{name}": count for name, count in counts.items()}
        | {f"{name}_size": size for name, size in sizes.items()},
    }
    assert log(kept, "summary", "--output-mode=quiet").stdout == ""


def test_jobs_show_and_export(kept):
    assert log(kept, "jobs").stdout == log(kept, "jobs", "--output-mode=json").stdout == "1\n10\n"
    shown = log(kept, "show", "--channel=stdout", text=False).stdout
    assert shown == b'01.03:0> caf\xc3\n01.03:0> \xa9 "\xff"\n01.12:0> new\n10.00:0> so far\n'
    assert log(kept, "show", "--job=10").stdout == f"10.0:0> so far\n10.0:1> {'e' * 2560}\n"
    tasks = [
        {"finished": True, "id": 3, "stdout": 'café "\ufffd"\n'},
        {"finished": True, "id": 12, "stdout": "new\n"},
    ]
    assert log(kept, "export", 1).stdout == json.dumps(tasks, indent=2, ensure_ascii=False) + "\n"
    assert json.loads(log(kept, "export", 10, "--task=0").stdout) == [
        {"finished": False, "id": 0, "stdout": "so far"}
    ]


def test_what_is_not_there_is_an_error(kept):
    assert "job 2 is not found" in log(kept, "cat", 2, "stdout", status=1).stderr
    assert "task 4 of job 1" in log(kept, "export", 1, "--task=3-4000000", status=1).stderr
    assert "cannot open absent" in kept.run("output-log", "absent", "jobs", status=1).stderr
    (kept.work / "foreign.hqs").write_text("hqsf0000")
    refusal = kept.run("output-log", ".", "jobs", status=1).stderr
    assert "not a stream file of Towline's" in refusal and "no stream files" in refusal
    assert "summary" in log(kept, status=2).stderr


def test_a_directory_may_be_named_like_a_command(kept):
    (kept.work / "logs").rename(kept.work / "show")
    assert kept.run("output-log", "show", "jobs").stdout == "1\n10\n"


def test_damage_is_reported_and_never_printed(kept):
    (file,) = (path for path in (kept.work / "logs").iterdir() if b"new\n" in path.read_bytes())
    intact = file.read_bytes()
    file.write_bytes(intact.replace(b"new\n", b"now\n"))
    assert (
        "task 12 of job 1 is damaged" in log(kept, "cat", 1, "stdout", "--task=12", status=1).stderr
    )
    file.write_bytes(intact[:64] + bytes(40) + intact[104:])
    salvaged = log(kept, "cat", 1, "stdout", "--task=12")
    assert salvaged.stdout == "new\n" and "damaged in 40 bytes" in salvaged.stderr
