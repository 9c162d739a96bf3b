"""The commands that list, show and change jobs, tasks and workers, in each output mode."""

import json
import os
import re

import pytest
from lab.cluster import PROGRAM, eventually, parse_list, parse_record

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z")


@pytest.fixture
def busy(staffed):
    """Job 1 has finished, 2 has failed in part, 3 runs, 4 waits and 5 is canceled."""
    staffed.submit("--wait", "--name=greet", "--env=A=1", "--time-limit=1h30m", "echo", "hello")
    staffed.submit("--wait", "--array=2-6:2", "sh", "-c", "echo $HQ_TASK_ID; [ $HQ_TASK_ID != 4 ]")
    staffed.submit("sleep", "1000")
    staffed.submit("--cpus=8", "--array=1-250", "true")
    staffed.run("job", "cancel", staffed.submit("--cpus=8", "true"), "--reason=too big")
    eventually(lambda: staffed.counts(3) == {"running": 1})
    return staffed


def test_job_list(busy):
    assert busy.run("job", "list").stdout == (
        "+----+-------+---------+-------+\n"
        "| ID | Name  | State   | Tasks |\n"
        "+----+-------+---------+-------+\n"
        "|  3 | sleep | RUNNING | 1     |\n"
        "|  4 | true  | WAITING | 250   |\n"
        "+----+-------+---------+-------+\n"
        "5 jobs in all; --all shows every one.\n"
    )
    quiet = busy.run("job", "list", "--all", "--output-mode", "quiet").stdout
    assert quiet == "1 FINISHED\n2 FAILED\n3 RUNNING\n4 WAITING\n5 CANCELED\n"
    assert "| too big " in busy.run("job", "list", "--all", "--verbose").stdout
    stats = {"running": 0, "finished": 2, "failed": 1, "canceled": 0, "aborted": 0, "waiting": 0}
    assert busy.json("job", "list", "--filter=failed,aborted") == [
        {
            "id": 2,
            "name": "sh",
            "task_count": 3,
            "is_open": False,
            "cancel_reason": None,
            "task_stats": stats,
        }
    ]


def test_job_summary(busy):
    counts = {"Running": 1, "Waiting": 1, "Finished": 1, "Failed": 1, "Aborted": 0, "Canceled": 1}
    assert busy.json("job", "summary") == counts
    busy.run("job", "open")
    assert busy.json("job", "summary") == counts | {"Opened": 1}
    rows = [[state.upper(), str(count)] for state, count in counts.items()]
    assert parse_list(busy.run("job", "summary").stdout) == [["Status", "Count"], *rows]
    quiet = busy.run("--output-mode=quiet", "job", "summary").stdout
    assert [line.split(" ") for line in quiet.splitlines()] == rows


def test_job_task_ids(busy):
    assert busy.run("job", "task-ids", "4").stdout == "1-250\n"
    assert busy.run("job", "task-ids", "1", "--filter=failed").stdout == "\n"
    assert busy.run("job", "task-ids", "1-2", "--filter=finished").stdout == "1: 0\n2: 2,6\n"
    assert busy.json("job", "task-ids", "1-2", "--filter=failed") == {"1": [], "2": [4]}
    assert busy.run("--output-mode=quiet", "job", "task-ids", "1").stdout == ""
    assert "no job 9" in busy.run("job", "task-ids", "1,9", status=1).stderr


def test_job_progress(busy):
    result = busy.run("job", "progress", "1-2")
    assert (result.stdout, " WARN " in result.stderr) == ("", True)
    watcher = busy.spawn("job", "progress", "1-3")
    eventually(lambda: "2/3 jobs, 4/5 tasks 1 RUNNING 3 FINISHED" in watcher.log.read_text())
    busy.run("job", "cancel", "3")
    assert watcher.wait(30) == 0
    assert watcher.log.read_text().endswith("5/5 tasks 3 FINISHED 1 FAILED 1 CANCELED\n")


def test_job_info_table(busy):
    table = busy.run("job", "info", "1").stdout
    assert len([line for line in table.splitlines() if "State" in line]) == 1
    record = parse_record(table)
    assert re.fullmatch(r"[-\d]{10} [:\d]{8} UTC", record.pop("Submission date"))
    assert record.pop("Makespan")
    assert list(record.items()) == [
        ("ID", "1"),
        ("Name", "greet"),
        ("State", "FINISHED"),
        ("Cancel Reason", ""),
        ("Session", "closed"),
        ("Tasks", "1; Ids: 0"),
        ("Workers", "node1"),
        ("Resources", "cpus: 1 compact"),
        ("Pin", "none"),
        ("Priority", "0"),
        ("Command", "echo\nhello"),
        ("Stdout", "%{CWD}/job-1/%{TASK_ID}.stdout"),
        ("Stderr", "%{CWD}/job-1/%{TASK_ID}.stderr"),
        ("Environment", "A=1"),
        ("Working directory", str(busy.work)),
        ("Task time limit", "1h 30m"),
        ("Crash limit", "5"),
        ("Submission directory", str(busy.work)),
    ]
    table = busy.run("job", "info", "2").stdout
    assert parse_record(table)["State"] == f"[{'#' * 40}]\nFAILED (1)\nFINISHED (2)"
    assert parse_record(table)["Tasks"] == "3; Ids: 2-6:2"
    assert "|       4 | node1  | exit code 1 |" in table
    assert "8 cpus" in parse_record(busy.run("job", "info", "4").stdout)["Waiting because"]


def test_job_info_json(busy):
    text = busy.run("--output-mode=json", "job", "info", "1,3").stdout
    assert text == json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n"
    finished, running = json.loads(text)
    assert finished["started_at"] < finished["tasks"][0]["started_at"] < finished["finished_at"]
    assert TIMESTAMP.fullmatch(finished["finished_at"])
    assert running["finished_at"] is None
    spec = finished["submits"][0]["array"]
    assert (spec["program"]["args"], spec["program"]["env"]) == (["echo", "hello"], {"A": "1"})
    assert spec["resources"][0]["resources"] == [
        {"resource": "cpus", "request": {"Compact": 10000}}
    ]
    assert (spec["time_limit"], spec["crash_limit"]) == (5400.0, 5)


def test_unknown_ids_are_only_logged(served):
    for command in ("job info", "job cancel", "task list", "worker info", "worker stop"):
        assert " ERROR There is no " in served.run(*command.split(), "7").stderr
    assert served.run("--output-mode=json", "job", "info", "7").stdout == "[]\n"
    assert served.run("--output-mode=json", "job", "wait", "7").stdout == "{}\n"
    assert "more of those" in served.run("job", "info", "1-4000000000").stderr


def test_task_list_and_info(busy):
    table = busy.run("task", "list", "2").stdout.splitlines()
    assert [cell.strip() for cell in table[1].split("|")[1:-1]] == [
        "Task ID",
        "State",
        "Worker",
        "Makespan",
        "Error",
    ]
    assert re.fullmatch(r"\|       4 \| FAILED   \| node1  \| .+s +\| exit code 1 \|", table[4])
    assert "| Job ID | Task ID |" in busy.run("task", "list", "1-2").stdout

    listed = busy.json("task", "list", "2,4", "--tasks=4-5", "--task-status=failed,waiting")
    assert listed["4"] == [{"id": 4, "state": "waiting"}, {"id": 5, "state": "waiting"}]
    (failed,) = listed["2"]
    assert set(failed) - {"cause", "exit_code", "cpu_time", "peak_memory"} == {
        "id",
        "state",
        "cwd",
        "stdout",
        "stderr",
        "started_at",
        "finished_at",
        "worker",
        "error",
    }
    assert busy.json("task", "info", "2", "4") == [failed]

    result = busy.run("task", "info", "2", "4-5")
    assert parse_record(result.stdout)["Stdout"] == f"{busy.work}/job-2/4.stdout"
    assert "There is no task 5" in result.stderr


def test_long_errors_are_cut_unless_verbose(staffed):
    staffed.submit("--wait", "/no/such/program")
    result = staffed.run("task", "list", "last")
    assert "| cannot run '/no/... |" in result.stdout
    assert "-v" in result.stderr
    assert "No such file or directory" in staffed.run("task", "list", "last", "-v").stdout


def test_lists_longer_than_a_page(served):
    served.submit("--array=1-9000:2", "true")
    assert [task["id"] for task in served.tasks(1)] == list(range(1, 9000, 2))


def test_job_cat(busy):
    assert busy.run("job", "cat", "1-2", "stdout").stdout == "hello\n2\n4\n6\n"
    failed = busy.run("job", "cat", "2", "stdout", "--task-status=failed", "--print-task-header")
    assert failed.stdout == "# Job 2, task 4\n4\n"
    (busy.work / "job-2/2.stdout").unlink()
    result = busy.run("job", "cat", "2", "--tasks=2,6", "stdout")
    assert (result.stdout, "2.stdout: No such file" in result.stderr) == ("6\n", True)
    assert "error" in busy.json("job", "cat", "1", "stdout", status=1)


@pytest.mark.parametrize("command", [("job", "cat", "2", "stdout"), ("task", "list", "2")])
def test_a_task_that_the_job_lacks_is_named(busy, command):
    assert "There is no task 77" in busy.run(*command, "--tasks=2,77").stderr
    assert busy.run(*command, "--tasks=2,4", "--task-status=failed").stderr == ""


def test_cancel_and_forget(busy):
    assert " ERROR " in busy.run("job", "cancel", "1").stderr
    assert "limit of 200" in busy.run("job", "cancel", "3", "--reason", "x" * 201, status=1).stderr
    busy.run("job", "forget", "all", "--filter=finished,canceled,running")
    assert [job["id"] for job in busy.json("job", "list", "--all")] == [2, 3, 4]
    assert busy.json("job", "info", "last") == []
    assert "the newest job was forgotten" in busy.run("job", "info", "last").stderr

    result = busy.run("job", "cancel", "all")
    assert (result.stdout, result.stderr.count(" INFO "), "ERROR" in result.stderr) == (
        "",
        2,
        False,
    )
    assert (busy.counts(3), busy.counts(4)) == ({"canceled": 1}, {"canceled": 250})
    assert busy.submit("true") == 6


def test_worker_commands(busy):
    row = parse_list(busy.run("worker", "list").stdout)[1]
    assert row.pop(3).startswith("cpus 2; ")
    assert row == ["1", "RUNNING", "node1", "None", "N/A"]
    record = parse_record(busy.run("worker", "info", "1").stdout)
    assert record["Runtime Info"] == "assigned tasks: 1; running tasks: 1"
    assert record["Last task started"].startswith("3@0; Time: ")
    assert record["Process pid"] == str(busy.worker.pid)
    (worker,) = busy.json("worker", "info", "last")
    cpus = worker["configuration"]["resources"]["resources"][0]
    assert cpus == {"name": "cpus", "kind": "range", "start": 0, "end": 1}
    assert (worker["configuration"]["on_server_lost"], worker["ended"]) == ("wait", None)

    waiter = busy.spawn("worker", "wait", "2")
    busy.run("worker", "wait", "1")
    assert waiter.poll() is None
    busy.start_worker()
    assert waiter.wait(30) == 0

    busy.run("worker", "stop", "1")
    assert busy.worker.wait(30) == 0
    quiet = ("--output-mode=quiet", "worker", "list")
    assert busy.run(*quiet).stdout == "2 RUNNING\n"
    assert busy.run(*quiet, "--filter=offline").stdout == "1 STOPPED\n"
    eventually(lambda: busy.tasks(3)[0].get("worker") == 2)


def test_server_info_and_wait(cluster):
    assert "no server" in cluster.json("server", "info", status=1)["error"]
    assert "within 100ms" in cluster.run("server", "wait", "--timeout=100ms", status=1).stderr
    waiter = cluster.spawn("server", "wait")
    server = cluster.start_server()
    assert waiter.wait(30) == 0

    info = cluster.json("server", "info")
    assert (info["pid"], info["server_dir"]) == (server.pid, None)
    assert info["client_port"] == cluster.access()["client"]["port"]
    assert parse_record(cluster.run("server", "info").stdout)["Server UID"] == info["server_uid"]
    assert parse_record(server.log.read_text())["Server directory"] == str(cluster.dir)
    assert cluster.run("--output-mode=quiet", "server", "info").stdout == ""


def test_it_answers_to_hq_and_its_variables(served):
    env = {"TOWLINE_SERVER_DIR": "", "HQ_SERVER_DIR": str(served.dir), "HQ_OUTPUT_MODE": "quiet"}
    hq = PROGRAM.with_name("hq")
    assert served.run("submit", "true", env=env, program=hq).stdout == "1\n"
    assert "| ID |" in served.run("job", "list", "--output-mode=cli", env=env, program=hq).stdout
    assert (
        "HQ_OUTPUT_MODE" in served.run("job", "list", env={"HQ_OUTPUT_MODE": "x"}, status=2).stderr
    )
    assert (
        f"{served.base}/.towline"
        in served.run("job", "list", env={"TOWLINE_SERVER_DIR": ""}, status=1).stderr
    )


def test_debug_logging(served):
    log = served.run("job", "list", "--debug").stderr
    assert re.match(r"\[[-\d]{10}T[:\d]{8}\.\d{3}Z DEBUG towline\] Connected to ", log)


@pytest.mark.parametrize(
    ("rule", "levels"),
    [("debug", "DEBUG INFO"), ("warn", ""), ("tako=trace,==,", "INFO"), ("towline=off", "")],
)
def test_rust_log(served, rule, levels):
    log = served.run("job", "cancel", "all", env={"RUST_LOG": rule}).stderr
    assert set(re.findall(r"Z ([A-Z]+) ", log)) == set(levels.split())


def test_users_text_stays_text(served):
    served.submit("--name", "\x1b[31mred\udcff", "true")
    assert r"| \x1b[31mred\xff |" in served.run("job", "list").stdout
    assert served.json("job", "list")[0]["name"] == "\x1b[31mred\ufffd"
    assert "\x1b[36mWAITING\x1b[0m" in served.run("job", "list", "--colors=always").stdout


@pytest.mark.parametrize("args", ["", "job", "jobs", "job lst", "job info", "job info x", "submit"])
def test_usage_errors(cluster, args):
    result = cluster.run("--output-mode=json", *args.split(), status=2)
    assert result.stdout == ""
    assert "--help" in result.stderr


def test_a_placeholder_in_the_submit_directorys_name_is_only_text(staffed):
    odd = staffed.work / "p%{TASK_ID}"
    odd.mkdir()
    job = staffed.submit("--wait", "pwd", cwd=odd)
    assert staffed.run("job", "cat", job, "stdout").stdout == f"{odd}\n"


@pytest.mark.parametrize("args", ["task list all", "job cat all stdout"])
def test_where_all_is_refused_last_is_offered(cluster, args):
    assert "`last`" in cluster.run(*args.split(), status=2).stderr


def test_hq_debug(served):
    assert " DEBUG " in served.run("job", "list", env={"HQ_DEBUG": "true"}).stderr
    assert served.run("job", "list", env={"HQ_DEBUG": "false"}).stderr == ""


@pytest.mark.parametrize(("colors", "is_colored"), [("auto", True), ("never", False)])
def test_colors_on_a_terminal(served, colors, is_colored):
    served.submit("true")
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = ("job", "list", f"--colors={colors}")
        assert served.spawn(*command, stdout=terminal, env={"NO_COLOR": ""}).wait(30) == 0
        shown = b""
        while b"WAITING" not in shown:
            shown += screen.read(4096)
    assert (b"\x1b[" in shown) == is_colored


def test_many_workers_of_a_job_are_counted(served):
    def workers(job):
        return parse_record(served.run("job", "info", job).stdout)["Workers"]

    for number in range(1, 6):
        served.start_worker(f"--hostname=n{number}", cpus=1)
    meet = "echo >> here; until [ $(wc -l < here) = 5 ]; do sleep 0.05; done"
    assert workers(served.submit_script(meet, "--wait", "--array=1-5")) == "n1,n2, … (5 total)"
    assert workers(served.submit("--wait", "--nodes=5", "true")) == "n1,n2, … (5 total)"


def test_a_long_name_loses_its_middle(served):
    for name in ("x" * 50, "a" * 25 + "b" * 26):
        served.submit("--name", name, "true")
    names = [row[1] for row in parse_list(served.run("job", "list").stdout)[1:]]
    assert names == ["x" * 50, "a" * 24 + "..." + "b" * 23]


def test_a_long_command_is_shown_in_part_and_run_in_full(staffed):
    args = ["echo", "x" * 257, "y" * 256, *map(str, range(200))]
    job = staffed.submit(*args)
    assert staffed.description(job)["program"]["args"] == ["echo", "<257 bytes>", *args[2:128]]
    lines = parse_record(staffed.run("job", "info", job).stdout)["Command"].split("\n")
    assert (lines[1], lines[-1]) == ("<257 bytes>", args[127])
    assert staffed.output(job).split() == args[1:]


def test_task_info_cuts_an_error_at_237_bytes(staffed):
    job = staffed.submit("--wait", "/no" + "/such" * 60)
    error = staffed.tasks(job)[0]["error"]
    result = staffed.run("task", "info", job, 0)
    assert parse_record(result.stdout)["Error"] == error[:237] + "..."
    assert "-v" in result.stderr
    assert parse_record(staffed.run("task", "info", job, 0, "-v").stdout)["Error"] == error


@pytest.mark.parametrize(
    ("policy", "key"), [("compact!", "ForceCompact"), ("tight!", "ForceTight")]
)
def test_strict_policies_in_json(served, policy, key):
    (variant,) = served.description(served.submit(f"--cpus=2 {policy}", "true"))["resources"]
    assert variant["resources"] == [{"resource": "cpus", "request": {key: 20000}}]


def test_a_worker_that_makes_room_is_shown_as_reserved(staffed):
    def load():
        return parse_record(staffed.run("worker", "info", 1).stdout)["Runtime Info"]

    job = staffed.submit("sleep", "1000")
    eventually(lambda: staffed.counts(job) == {"running": 1})
    staffed.submit("--cpus=2", "--priority=1", "true")
    staffed.submit("true")
    eventually(lambda: load().endswith("running tasks: 1; reserved for a task that waits"))
