"""The journal on a real disk: torn, damaged, full, contended and growing."""

import json
import os
import random
import resource
import shutil
import socket
from pathlib import Path

import pytest
from lab.cluster import ROOT, children_of, eventually, is_alive

HANGING_SYNC = ROOT / "build/release/tests/libhanging_sync.so"


@pytest.fixture
def history(staffed):
    """Twenty finished jobs of five tasks, and a killed server. Gives the journal."""
    for n in range(20):
        staffed.submit("--wait", f"--name=job-{n + 1}", "--array=1-5", "true")
    staffed.run("worker", "stop", "all")
    staffed.end_server()
    return staffed.journal()


def job_ids(cluster):
    return [job["id"] for job in cluster.json("job", "list", "--all")]


def test_a_journal_cut_anywhere_loads_and_grows_on(cluster, history):
    whole = history.read_bytes()
    known = 0
    for size in sorted(
        [0, 1, 23, 24, 25, len(whole) - 1, *random.Random(5).sample(range(len(whole)), 20)]
    ):
        history.write_bytes(whole[:size])
        server = cluster.start_server()
        jobs = job_ids(cluster)
        assert jobs == list(range(1, len(jobs) + 1))
        assert len(jobs) >= known
        known = len(jobs)
        cluster.submit("true")
        cluster.end_server()
        cluster.start_server()
        assert len(job_ids(cluster)) == known + 1
        assert "ERROR" not in server.log.read_text() + cluster.server.log.read_text()
        cluster.end_server()
    assert known == 20


def test_zeros_in_the_middle_are_reported_kept_and_salvaged(cluster, history):
    damaged = bytearray(history.read_bytes())
    start, end = damaged.index(b"job-8"), damaged.index(b"job-10") + 1
    damaged[start:end] = bytes(end - start)
    history.write_bytes(damaged)

    log = cluster.start_server().log.read_text()
    kept = Path(f"{history}.damaged-1")
    assert (" ERROR " in log, str(kept) in log) == (True, True)
    assert kept.read_bytes() == damaged
    survivors = [*range(1, 8), *range(11, 21)]
    assert [(job, cluster.counts(job)) for job in job_ids(cluster)] == [
        (job, {"finished": 5}) for job in survivors
    ]
    assert cluster.submit("true") == 21

    cluster.end_server()
    assert "ERROR" not in cluster.start_server().log.read_text()
    assert job_ids(cluster) == [*survivors, 21]
    assert kept.read_bytes() == damaged


def test_tasks_whose_results_were_destroyed_run_again(staffed):
    script = "echo $HQ_TASK_ID >> ran"
    staffed.wait(staffed.submit_script(script, "--array=1-2000"))
    staffed.end_server()
    with staffed.journal().open("r+b") as journal:
        journal.seek(staffed.journal().stat().st_size // 2)
        journal.write(bytes(4096))
    staffed.start_server()
    assert staffed.wait(1) == {"finished": 2000}
    assert 2000 < len(staffed.lines("ran")) < 3000


def test_a_running_task_is_adopted_though_its_assignment_was_lost(served):
    served.start_worker(cpus=1)
    served.submit_script("echo >> first; until [ -e next ]; do sleep 0.05; done")
    job = served.submit_script("echo $$ >> pids; until [ -e go ]; do sleep 0.05; done")
    eventually(lambda: served.counts(1) == {"running": 1})
    size = served.journal().stat().st_size
    (served.work / "next").touch()
    pids = served.await_lines("pids", 1)
    served.end_server()
    os.truncate(served.journal(), size)

    served.start_server()
    eventually(lambda: served.counts(job) == {"running": 1})
    (served.work / "go").touch()
    assert (served.wait(job), served.lines("pids")) == ({"finished": 1}, pids)


def test_losing_a_workers_record_loses_neither_its_results_nor_the_worker(staffed):
    done = staffed.submit("--wait", "--array=1-20", "true")
    held = staffed.submit_script("echo $$ >> pids; until [ -e go ]; do sleep 0.05; done")
    pids = staffed.await_lines("pids", 1)
    staffed.end_server()
    staffed.journal().write_bytes(staffed.journal().read_bytes().replace(b"node1", b"\0ode1"))
    staffed.start_server()
    assert staffed.counts(done) == {"finished": 20}
    eventually(lambda: staffed.counts(held) == {"running": 1})
    (staffed.work / "go").touch()
    assert (staffed.wait(held), staffed.lines("pids")) == ({"finished": 1}, pids)


def test_a_waiting_client_hears_that_its_job_was_lost(served):
    waiter = served.spawn("submit", "--wait", "--name=doomed", "true")
    eventually(lambda: "job ID" in waiter.log.read_text())
    served.end_server()
    served.journal().write_bytes(served.journal().read_bytes().replace(b"doomed", bytes(6)))
    served.start_server()
    assert waiter.wait(30) == 1
    assert "no longer knows job 1" in waiter.log.read_text()


def test_a_hung_disk_is_named_and_stops_no_cancel(cluster):
    hang = cluster.work / "hang"
    cluster.start_server(env={"LD_PRELOAD": str(HANGING_SYNC), "HANG_WHILE_THERE_IS": str(hang)})
    cluster.start_worker()
    job = cluster.submit_script("echo $$ >> pids; exec sleep 1000")
    (pid,) = cluster.await_lines("pids", 1)
    hang.touch()
    submitter = cluster.spawn("submit", "true")
    eventually(lambda: "disk does not answer" in submitter.log.read_text())
    assert "disk does not answer" in cluster.json("server", "info")["journal_trouble"]
    assert "a crash would undo it" in cluster.run("job", "cancel", job, status=1).stderr
    eventually(lambda: not is_alive(pid))

    hang.unlink()
    assert submitter.wait(30) == 0
    assert (cluster.wait(job), cluster.wait(job + 1)) == ({"canceled": 1}, {"finished": 1})


def test_a_run_that_is_killed_before_its_job_is_on_disk_runs_nothing(cluster):
    hang = cluster.work / "hang"
    cluster.start_server(env={"LD_PRELOAD": str(HANGING_SYNC), "HANG_WHILE_THERE_IS": str(hang)})
    cluster.start_worker()
    hang.touch()
    run = cluster.spawn("run", "true")
    eventually(lambda: "disk does not answer" in run.log.read_text())
    (keeper,) = children_of(run.pid)
    run.kill()
    eventually(lambda: not is_alive(keeper))
    hang.unlink()
    eventually(lambda: job_ids(cluster))
    assert cluster.tasks(1) == [{"id": 0, "state": "canceled"}]


def test_another_file_is_never_taken_for_a_journal(cluster):
    (cluster.work / "thesis").write_text("Chapter 1\n")
    assert (
        "not a Towline journal"
        in cluster.run("server", "start", "--journal=thesis", status=1).stderr
    )
    assert (
        "does not exist yet"
        in cluster.run("server", "start", "--journal=thesis", "--fresh", status=1).stderr
    )
    assert cluster.lines("thesis") == ["Chapter 1"]
    assert [*cluster.work.iterdir(), *cluster.dir.glob("0*")] == [cluster.work / "thesis"]


def test_a_missing_journal_is_not_replaced_in_silence(served):
    served.end_server()
    served.journal().unlink()
    assert "--fresh" in served.run("server", "start", status=1).stderr


def test_a_second_server_is_told_who_holds_the_journal(served):
    (served.work / "alias").symlink_to(served.journal())
    for flags in ([], ["--server-dir=elsewhere", "--journal=alias"]):
        error = served.run("server", "start", *flags, status=1).stderr
        assert f"pid {served.server.pid} on {socket.gethostname()}" in error
        assert f"--server-dir {served.dir} server stop" in error
    assert served.submit("true") == 1


def test_a_holder_on_another_machine_counts_while_it_listens(cluster):
    # That is all there is to see of it where locks hold only within one machine.
    with socket.create_server(("127.0.0.1", 0)) as holder:
        (cluster.work / "j.lock").write_text(f"127.0.0.1\n4242\n{holder.getsockname()[1]}\n/far\n")
        assert (
            "pid 4242 on 127.0.0.1"
            in cluster.run("server", "start", "--journal=j", status=1).stderr
        )
    cluster.start_server("--journal=j")


def test_a_full_disk_refuses_submits_keeps_tasks_running_and_recovers(cluster, own_namespaces):
    (cluster.work / "small").mkdir()
    mount = 'mount -t tmpfs -o size=256k none small && exec "$0" "$@"'
    server = cluster.start_server("--journal=small/j", prefix=[*own_namespaces, "sh", "-c", mount])
    cluster.start_worker()
    script = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done"
    job = cluster.submit_script(script, "--array=1-300")
    pids = cluster.await_lines("pids", 2)

    filler = Path(f"/proc/{server.pid}/cwd/small/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(1 << 20))
    assert "No space left" in cluster.run("submit", "echo", "x" * 8192, status=1).stderr
    assert "No space left" in cluster.json("server", "info")["journal_trouble"]
    assert all(map(is_alive, pids))

    (cluster.work / "go").touch()  # Now results fill what is left of the journal's last page.
    eventually(lambda: "No space left" in (cluster.json("job", "info", job)[0]["waits_for"] or ""))
    assert "No space left" in cluster.run("submit", "true", status=1).stderr

    filler.unlink()
    assert cluster.wait(job) == {"finished": 300}
    assert len(cluster.lines("pids")) == 300
    assert cluster.submit("true") == job + 1
    assert cluster.json("server", "info")["journal_trouble"] is None


def test_the_job_that_fills_the_disk_can_still_be_canceled(staffed):
    job = staffed.submit_script("echo $$ >> pids; exec sleep 1000")
    (pid,) = staffed.await_lines("pids", 1)
    eventually(lambda: staffed.counts(job) == {"running": 1})
    _, most = resource.prlimit(staffed.server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(
        staffed.server.pid, resource.RLIMIT_FSIZE, (staffed.journal().stat().st_size + 5, most)
    )

    assert "a crash would undo it" in staffed.run("job", "cancel", job, status=1).stderr
    eventually(lambda: not is_alive(pid))
    resource.prlimit(staffed.server.pid, resource.RLIMIT_FSIZE, (most, most))
    staffed.wait(job)
    staffed.end_server()
    assert "ERROR" not in staffed.start_server().log.read_text()
    assert staffed.counts(job) == {"canceled": 1}


def test_the_journal_shrinks_with_what_is_retained(staffed):
    staffed.submit("--wait", "--array=0-9", "sh", "-c", "exit $HQ_TASK_ID")
    held = staffed.submit_script("echo $$ >> pids; until [ -e go ]; do sleep 0.05; done")
    (staffed.work / "list").write_text((os.urandom(500).hex() + "\n") * 5000)
    bulky = staffed.submit("--each-line=list", "--cpus=99", "true")
    assert staffed.journal().stat().st_size > 5_000_000
    before = staffed.json("job", "info", "1")

    staffed.run("job", "cancel", bulky)
    staffed.run("job", "forget", bulky)
    eventually(lambda: staffed.journal().stat().st_size < 10_000)
    assert staffed.submit("--cpus=99", "true") == bulky + 1
    staffed.end_server()
    staffed.start_server()
    assert (staffed.json("job", "info", "1"), job_ids(staffed)) == (before, [1, held, bulky + 1])
    (staffed.work / "go").touch()
    assert (staffed.wait(held), len(staffed.lines("pids"))) == ({"finished": 1}, 1)


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/fixtures").glob("format-*")), ids=lambda path: path.name
)
def test_what_earlier_releases_stored_opens_whole(cluster, fixture):
    for name in ("journal", "snapshot"):
        run = cluster.dir / "001"
        shutil.rmtree(cluster.dir, ignore_errors=True)
        run.mkdir(parents=True)
        shutil.copy(fixture / name, run / "journal")
        shutil.copy(fixture / "access.json", run)
        cluster.start_server("--resume")
        assert_contains(
            cluster.json("job", "info", "all"), json.loads((fixture / "jobs.json").read_text())
        )
        if (fixture / "queues.json").exists():
            assert_contains(
                {
                    "queues": cluster.json("alloc", "list"),
                    "allocations": cluster.json("alloc", "info", 2),
                },
                json.loads((fixture / "queues.json").read_text()),
            )
        stored = json.loads((fixture / "access.json").read_text())
        assert cluster.access()["client"]["secret_key"] == stored["client"]["secret_key"]
        newest = (ROOT / "tests/fixtures/format-5/journal").read_bytes()[:24]
        records = (fixture / name).read_bytes()[24:]
        assert cluster.journal().read_bytes().startswith(newest + records)
        cluster.end_server()


def assert_contains(actual, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected
