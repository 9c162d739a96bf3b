"""The `alloc` commands, their scripts, and a manager that misbehaves."""

import re
import time

import pytest
from lab.cluster import PROGRAM, eventually, is_alive, parse_list
from lab.queues import FAST, add_queue, events, install, queue, statuses

SBATCH = 'echo >>"$work/jobs"; echo "Submitted batch job $(wc -l <"$work/jobs")"'
SQUEUE = """for id in $(seq "$(cat "$work/jobs" 2>/dev/null | wc -l)"); do
  grep -qx "scancel $id" "$work/calls" || printf '%s\\037PENDING\\037Priority\\n' "$id"
done"""


@pytest.fixture
def pending(cluster):
    """A server, and a Slurm in which nothing ever starts."""
    cluster.env |= FAST
    install(cluster, sbatch=SBATCH, squeue=SQUEUE, scancel="", scontrol="exit 1")
    cluster.start_server()
    return cluster


def calls_of(cluster, tool):
    return [line for line in cluster.lines("calls") if line.startswith(tool)]


def test_the_slurm_script_and_the_listings(pending):
    flags = """-t 25h -b 1 -m 2 -n fast --max-worker-count 5 --worker-time-limit 1h30m --cpus 2x4
        --resource gpus=[a,b] --group g --no-hyper-threading --detect-resources none
        --overview-interval 5s --min-utilization 0.5 --no-dry-run -- -p cpu --account=lab"""
    added = pending.run("alloc", "add", "slurm", *flags.split())
    assert added.stdout == ""
    assert "WARN" not in added.stderr
    pending.submit("--array=1-16", "true")
    eventually(lambda: statuses(pending) == ["queued"])

    folder = pending.dir / "001/autoalloc/1-fast/001"
    worker_args = (
        '--cpus "2x4" --resource "gpus=[a,b]" --group g --no-hyper-threading '
        '--detect-resources none --overview-interval "5s" --min-utilization 0.5 '
        '--on-server-lost "wait" --time-limit "1h 30m"'
    )
    script = re.sub("towline-[0-9a-f]{16}", "TOKEN", (folder / "hq-submit.sh").read_text())
    assert script.splitlines() == [
        "#!/bin/bash",
        "#SBATCH --nodes=2",
        "#SBATCH --job-name=fast-1",
        f"#SBATCH --output={folder}/stdout",
        f"#SBATCH --error={folder}/stderr",
        "#SBATCH --time=25:00:00",
        "#SBATCH --comment=TOKEN",
        "#SBATCH -p cpu --account=lab",
        "",
        f'srun --overlap --ntasks=2 --nodes=2 {PROGRAM.resolve()} worker start --idle-timeout "5m" '
        f'--manager "slurm" --server-dir "{pending.dir}/001" {worker_args}',
    ]
    assert calls_of(pending, "sbatch") == [f"sbatch {folder}/hq-submit.sh"]

    assert parse_list(pending.run("alloc", "list").stdout) == [
        [
            "ID",
            "State",
            "Backlog size",
            "Max workers per alloc",
            "Max worker count",
            "Timelimit",
            "Manager",
            "Worker resources",
            "Name",
            "Args",
        ],
        [
            "1",
            "ACTIVE",
            "1",
            "2",
            "5",
            "1day 1h",
            "SLURM",
            "<unknown>",
            "fast",
            "-p,cpu,--account=lab",
        ],
    ]
    listed = queue(pending)
    assert " ".join(listed["worker_args"]) == worker_args
    expected = {"name": "fast", "state": "Active", "manager": "Slurm", "backlog": 1}
    expected |= {"max_workers_per_alloc": 2, "max_worker_count": 5, "timelimit": 90000.0}
    expected |= {"additional_args": ["-p", "cpu", "--account=lab"], "known_worker_resources": None}
    assert listed | expected == listed

    eventually(lambda: "allocation 1 is PENDING: Priority" in queue(pending)["status"])
    info = pending.run("alloc", "info", 1)
    heading, row = parse_list(info.stdout)
    assert heading == [
        "ID",
        "State",
        "Working directory",
        "Worker count",
        "Queue time",
        "Start time",
        "Finish time",
    ]
    assert row[:4] + row[5:] == ["1", "QUEUED", str(folder), "2", "", ""]
    assert "is not submitting, because enough workers are on their way" in info.stdout
    assert info.stderr == ""
    assert pending.json("alloc", "info", 1, "--filter=running") == []
    assert len(pending.json("alloc", "info", 1, "--filter=queued")) == 1
    assert "does not exist" in pending.run("alloc", "log", 1, "stdout", status=1).stderr
    assert "error" in pending.json("alloc", "log", 1, "stdout", status=1)


def test_the_pbs_script_of_a_dry_run(cluster, pbs):
    cluster.start_server(env={"RUST_LOG": "debug"})
    flags = ["-t1h", "--workers-per-alloc=3", "--worker-start-cmd=ml x", "--worker-stop-cmd=sync"]
    tried = cluster.run("alloc", "dry-run", "pbs", *flags, "--", "-q", "workq")
    assert "Without --cpus or --resource" in tried.stderr
    ((id, job),) = pbs.jobs.items()
    assert [call[0] for call in pbs.calls[:2]] == ["qsub", "qdel"]
    assert pbs.calls[1] == ["qdel", id]
    assert re.sub("towline-[0-9a-f]{16}", "TOKEN", job.script).splitlines() == [
        "#!/bin/bash",
        "#PBS -l select=3",
        "#PBS -N hq-0-1",
        f"#PBS -o {job.directory}/stdout",
        f"#PBS -e {job.directory}/stderr",
        "#PBS -l walltime=01:00:00",
        "#PBS -v TOWLINE_ALLOCATION=TOKEN",
        "#PBS -q workq",
        "#PBS -h",
        "",
        f"pbsdsh -- bash -l -c 'ml x && RUST_LOG=debug {PROGRAM.resolve()} worker start "
        f'--idle-timeout "5m" --manager "pbs" --server-dir "{cluster.dir}/001" '
        '--on-server-lost "wait" --time-limit "1h"; sync\'',
    ]
    assert list((cluster.dir / "001/autoalloc/dry-run").iterdir()) == []
    assert cluster.json("alloc", "list") == []


def test_a_task_longer_than_the_walltime_gets_no_allocation(pending):
    add_queue(pending, "slurm", "--time-limit=1h")
    why = "asks for 2h, and its time limit of 1h leaves a task at most 59m 50s"
    assert why in pending.run("submit", "--time-request=2h", "true").stderr
    info = pending.run("alloc", "info", 1).stdout
    assert f"no ready task fits; job 1 gets no allocation from it, because a task {why}" in info
    assert why in pending.run("job", "info", 1).stdout
    assert pending.run("submit", "--time-request=30m", "true").stderr == ""
    assert "allocation queue 1; see" in pending.run("job", "info", 2).stdout
    eventually(lambda: statuses(pending) == ["queued"])
    pending.run("job", "cancel", 2)
    eventually(lambda: statuses(pending) == ["finished"])
    assert len(calls_of(pending, "sbatch")) == 1

    pending.run("alloc", "edit", 1, "--time-limit=3h")
    eventually(lambda: statuses(pending) == ["finished", "queued"])


def test_pause_edit_and_remove(pending):
    add_queue(pending, "slurm", "--idle-timeout=0s")
    pending.run("alloc", "pause", 1)
    pending.submit("--array=1-100", "true")
    time.sleep(0.5)
    assert (queue(pending)["state"], statuses(pending)) == ("Paused", [])
    assert "`towline alloc resume 1`" in queue(pending)["status"]
    pending.run("alloc", "resume", 1)
    eventually(lambda: "its --backlog of 1 is full" in queue(pending)["status"])
    pending.run("alloc", "edit", 1, "--backlog=9", "--max-worker-count=3")
    eventually(lambda: statuses(pending) == ["queued"] * 3)
    assert "--max-worker-count of 3" in queue(pending)["status"]
    pending.run("alloc", "edit", 1, "--backlog=2", "--max-worker-count=unlimited")
    eventually(lambda: statuses(pending) == ["queued", "queued", "finished"])

    pending.run("alloc", "remove", 1)
    eventually(lambda: len(calls_of(pending, "scancel")) == 3)
    assert pending.json("alloc", "list") == []
    told = [each for each in events(pending) if each["type"].startswith("autoalloc")]
    assert [each["type"].split("-")[-1] for each in told[:6]] == [
        *["created", "queued", "queued", "queued", "finished", "removed"]
    ]
    assert told[0]["params"]["timelimit"] == {"secs": 600, "nanos": 0}
    assert told[1] | {"queue-id": 1, "allocation-id": "1", "worker-count": 1} == told[1]
    pending.run("journal", "prune")
    pending.run("server", "restart")
    assert "queue 2 " in add_queue(pending, "slurm").stderr


def test_an_allocation_that_never_starts_holds_up_no_other_queue(pending):
    pending.end_server()
    pending.start_server(env={"TOWLINE_AUTOALLOC_BOOT_TIMEOUT_MS": "2000"})
    for _ in range(2):
        add_queue(pending, "slurm", "--idle-timeout=0s", "--time-limit=4h")
    pending.submit("true")
    eventually(lambda: statuses(pending, 2) == ["queued"])
    time.sleep(3)  # Now both are late, and neither may lose its place.
    assert (statuses(pending, 1), statuses(pending, 2)) == (["queued"], ["queued"])
    pending.run("alloc", "edit", 1, "--time-limit=1h")
    eventually(lambda: statuses(pending) == ["finished", "queued"])


def test_a_night_of_refusals_leaves_little_and_ends_by_itself(pending):
    # At a tick of 1 ms, the 40 tries are those of eight hours.
    pending.end_server()
    pending.start_server(env={"HQ_AUTOALLOC_SCHEDULE_TICK_INTERVAL_MS": "1"})
    install(pending, sbatch="echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1")
    add_queue(pending, "slurm")
    began = time.monotonic()
    pending.submit("true")
    eventually(lambda: len(calls_of(pending, "sbatch")) >= 40, 60)
    assert time.monotonic() - began > 0.18 * 30, "it did not back off"
    assert len(pending.lines("calls")) <= 2 * len(calls_of(pending, "sbatch"))
    assert len(list((pending.dir / "001/autoalloc/1").iterdir())) <= 21
    assert pending.server.log.read_text().count("AssocMaxSubmitJobLimit") == 1
    info = eventually(
        lambda: "Next try" in (text := pending.run("alloc", "info", 1).stdout) and text
    )
    assert re.search(r"because \d+ submissions in a row failed", info)
    assert "sbatch ended with exit code 1: sbatch: error: AssocMaxSubmitJobLimit" in info
    install(pending, sbatch=SBATCH)
    eventually(lambda: statuses(pending) == ["queued"])


def test_a_hanging_sbatch_delays_nothing_else(pending, pbs):
    pending.end_server()
    pending.start_server(env={"TOWLINE_AUTOALLOC_CALL_TIMEOUT_MS": "3600000"})
    install(pending, sbatch='echo $$ >>"$work/hanging"; exec sleep 1000')
    add_queue(pending, "slurm")
    add_queue(pending, "pbs")
    job = pending.submit_script("true", "--array=1-20")
    (pid,) = pending.await_lines("hanging", 1)
    assert pending.wait(job) == {"finished": 20}
    assert queue(pending)["status"].startswith("is submitting, and has waited")
    assert is_alive(pid)

    pending.end_server()
    pending.start_server(env={"TOWLINE_AUTOALLOC_CALL_TIMEOUT_MS": "1000"})
    pending.run("alloc", "remove", 2, "--force")
    eventually(lambda: not pbs.queue())
    pending.submit("true")
    eventually(lambda: queue(pending)["last_error"] == "sbatch did not answer within 1s")
    assert not any(map(is_alive, pending.lines("hanging")[:2]))
    install(pending, sbatch=SBATCH)
    eventually(lambda: statuses(pending) == ["queued"])


def test_a_failed_query_proves_nothing_and_scontrol_can_stand_in(pending):
    install(pending, squeue="echo denied >&2; exit 1")
    add_queue(pending, "slurm")
    pending.submit("true")
    eventually(lambda: len(calls_of(pending, "squeue")) >= 5)
    assert statuses(pending) == ["queued"]
    assert "denied" in queue(pending)["last_error"]
    install(pending, scontrol='[ "$3" = 1 ] && echo JobState=NODE_FAIL || echo JobState=PENDING')
    eventually(lambda: statuses(pending) == ["failed", "queued"])


def test_stopping_names_what_it_could_not_cancel(pending):
    install(pending, scancel="exit 1")
    add_queue(pending, "slurm")
    pending.submit("true")
    eventually(lambda: statuses(pending) == ["queued"])
    assert re.search("could not be canceled.*Slurm job 1", pending.run("server", "stop").stderr)


def test_a_job_that_only_shares_an_id_is_not_taken_for_ours(pending):
    install(pending, squeue=r"printf '1\037RUNNING\037None\037thesis\037(null)\037/home/run.sh\n'")
    add_queue(pending, "slurm")
    pending.submit("true")
    eventually(lambda: statuses(pending) == ["queued"])
    pending.run("server", "stop")
    assert "scancel 1" not in pending.lines("calls")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("add slurm", 2, "--time-limit is required"),
        ("add lsf -t 1h", 2, "not one of: pbs, slurm"),
        ("add slurm -t 1h -b 0", 2, "at least 1"),
        ("add slurm -t 1h --partition=cpu", 2, "come after `--`"),
        ("add slurm -t 1h --cpus x", 2, "--cpus"),
        ("add slurm -t 1h --resource a=[1] --resource a=[2]", 1, "defined twice"),
        ("add slurm -t 1h --detect-resources none", 1, "cpus"),
        ("add slurm -t 1h --worker-time-limit 2h", 1, "is longer than"),
        ("add slurm -t 1h --name ../x", 1, "without a slash"),
        ("add slurm -t 1h -- -M a,b", 1, "add a queue for each"),
        ("add slurm -t 1h -- a\nb", 1, "one line"),
        ("add pbs -t 1h", 1, "cannot start qsub: it is not in PATH"),
        ("add slurm -t 1h --worker-start-cmd true;", 1, "breaks the script"),
        ("edit 1", 1, "name a limit"),
        ("edit 1 -b 2", 1, "queue 1 is not found"),
        ("info 1", 1, "queue 1 is not found"),
        ("pause 1", 1, "queue 1 is not found"),
        ("remove 1", 1, "queue 1 is not found"),
        ("log 7 stdout", 1, "allocation 7 is not found"),
    ],
)
def test_bad_input_is_refused_with_its_reason(pending, words, status, message):
    assert message in pending.run("alloc", *words.split(" "), status=status).stderr
    assert pending.json("alloc", "list") == []
    assert calls_of(pending, "sbatch") == []


def test_a_background_server_takes_no_queue(cluster):
    cluster.run("run", "true")
    assert "towline server start" in add_queue(cluster, "slurm", status=1).stderr


def test_a_bad_tuning_variable_is_named(cluster):
    refusal = cluster.run(
        "server", "start", env={"HQ_AUTOALLOC_REFRESH_INTERVAL_MS": "1s"}, status=1
    )
    assert "HQ_AUTOALLOC_REFRESH_INTERVAL_MS" in refusal.stderr
