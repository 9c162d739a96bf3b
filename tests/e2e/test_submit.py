"""What the flags of `submit` do to the tasks."""

import json

import pytest
from lab.cluster import PROGRAM, eventually, parse_record

PRINT_ENTRY = ("sh", "-c", 'printf "%s=%s\\n" "$HQ_TASK_ID" "$HQ_ENTRY"')


def output_of(cluster, *args):
    return cluster.output(cluster.submit(*args))


def test_the_reply_in_each_mode(served):
    result = served.run("submit", "true")
    assert (result.stdout, result.stderr) == ("Job submitted successfully, job ID: 1\n", "")
    assert served.run("job", "submit", "--output-mode", "quiet", "true").stdout == "2\n"
    assert served.run("--output-mode=json", "submit", "true").stdout == '{\n  "id": 3\n}\n'


def test_output_goes_to_a_file_per_task(staffed):
    staffed.submit("--wait", "--array=3-11:4", "sh", "-c", "echo out $HQ_TASK_ID; echo err >&2")
    for task in (3, 7, 11):
        assert staffed.lines(f"job-1/{task}.stdout") == [f"out {task}"]
        assert staffed.lines(f"job-1/{task}.stderr") == ["err"]
    assert len(list((staffed.work / "job-1").iterdir())) == 6


def test_everything_from_the_program_on_is_the_tasks(staffed):
    args = ["--name", "job", "++", "[a,b]", "--", "-h", "", "--x=", "%{TASK_ID}"]
    assert output_of(staffed, "printf", r"%s\n", *args).splitlines() == args


def test_the_environment_is_the_workers_and_then_ours(served):
    served.start_worker(cpus=4, env={"WHOSE": "worker", "OMP_NUM_THREADS": "99", "HQ_ENTRY": "x"})
    served.env["WHOSE"] = "submitter"
    flags = ("--array=5", "--cpus=3", "--env", "A=b=c", "--env=EMPTY", "--env=HQ_JOB_ID=no")
    env = dict(
        pair.split("=", 1) for pair in output_of(served, *flags, "env", "-0").split("\0")[:-1]
    )
    assert (env["WHOSE"], env["A"], env["EMPTY"], env["OMP_NUM_THREADS"]) == (
        "worker",
        "b=c",
        "",
        "3",
    )
    for prefix in ("HQ", "TOWLINE"):
        assert env[prefix] == str(PROGRAM.resolve())
        assert [env[f"{prefix}_{n}_ID"] for n in ("JOB", "TASK", "INSTANCE")] == ["1", "5", "0"]
        assert env[f"{prefix}_SUBMIT_DIR"] == str(served.work)
        assert len(set(env[f"{prefix}_CPUS"].split(","))) == 3
        assert f"{prefix}_ENTRY" not in env


def test_a_task_starts_clean(staffed):
    assert output_of(staffed, "ls", "/proc/self/fd").split() == ["0", "1", "2", "3"]
    masks = output_of(staffed, "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").split()[1::2]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in masks] == [0, 0]
    assert output_of(staffed, "cat") == ""


def test_placeholders_in_paths(staffed):
    uid = staffed.json("server", "info")["server_uid"]
    staffed.submit(
        "--wait", "--array=4", "--cwd=runs/%{JOB_ID}/%{TASK_ID}", "--stderr=none",
        "--stdout=logs/%{SERVER_UID}.%{INSTANCE_ID}", "pwd",
    )  # fmt: skip
    assert staffed.lines(f"runs/1/4/logs/{uid}.0") == [f"{staffed.work}/runs/1/4"]
    (task,) = staffed.tasks(1)
    assert (task["stdout"], task["stderr"]) == (f"{staffed.work}/runs/1/4/logs/{uid}.0", None)


def test_both_channels_can_share_a_file(staffed):
    staffed.submit(
        "--wait", "--stdout=log", "--stderr=log", "sh", "-c", "echo a; echo b >&2; echo c"
    )
    assert staffed.lines("log") == ["a", "b", "c"]


def test_output_of_finished_tasks_can_be_removed(staffed):
    flags = ("--array=0-1", "--stdout=:rm-if-finished", "--stderr=none")
    staffed.submit("--wait", *flags, "sh", "-c", "exit $HQ_TASK_ID")
    assert [path.name for path in (staffed.work / "job-1").iterdir()] == ["1.stdout"]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_each_line(staffed, encoding, newline):
    text = newline.join(["première", "", "  two words ", "😀"]) + newline
    (staffed.work / "list").write_bytes(text.encode(encoding))
    expected = "0=première\n1=\n2=  two words \n3=😀\n"
    assert output_of(staffed, "--each-line=list", *PRINT_ENTRY) == expected


def test_from_json_with_an_array_of_ids(staffed):
    (staffed.work / "list").write_text(json.dumps([1, {"b": [2], "a": None}, 3, "x"], indent=2))
    output = output_of(staffed, "--from-json=list", "--array=1,3-9", *PRINT_ENTRY)
    assert output == '1={"a":null,"b":[2]}\n3="x"\n'


def test_an_empty_list_makes_a_job_that_has_ended(served):
    result = served.run("submit", "--wait", "--each-line=/dev/null", "true")
    assert "no tasks" in result.stderr
    assert served.run("--output-mode=quiet", "job", "list", "--all").stdout == "1 FINISHED\n"


def test_a_large_command_and_many_entries(staffed):
    (staffed.work / "list").write_text("".join(f"{n:05}{'x' * 100_000}\n" for n in range(40)))
    script = 'echo "${#HQ_ENTRY} $#"'
    output = output_of(staffed, "--each-line=list", "sh", "-c", script, "-", *["y" * 1000] * 700)
    assert output == "100005 700\n" * 40


def test_priorities_and_then_submission_order(served):
    for name, priority in [("low", -1), ("first", 0), ("high", 5), ("second", 0)]:
        served.submit_script(f"echo {name} >> order", f"--priority={priority}")
    served.start_worker(cpus=1)
    served.run("job", "wait", "all")
    assert served.lines("order") == ["high", "first", "second", "low"]


def test_no_cpu_is_given_out_twice(served):
    served.start_worker(cpus=5)
    script = """cpus=$(echo $HQ_CPUS | tr , ' '); mkdir $cpus && sleep 0.01 && rmdir $cpus"""
    jobs = [served.submit_script(script, "--array=1-40", f"--cpus={n}") for n in (1, 2, 3, "all")]
    assert [served.wait(job) for job in jobs] == [{"finished": 40}] * 4


def test_tasks_sent_ahead_do_not_stay_behind_a_long_one(served):
    served.start_worker(cpus=1)
    script = "[ $HQ_TASK_ID != 50 ] || { echo >> stuck; exec sleep 1000; }"
    job = served.submit_script(script, "--array=1-100")
    served.await_lines("stuck", 1)
    served.start_worker(cpus=1)
    eventually(lambda: served.counts(job) == {"finished": 99, "running": 1})


def test_time_limit(staffed):
    job = staffed.submit_script("trap 'exit 0' INT; sleep 1000 & wait", "--time-limit=300ms")
    assert staffed.wait(job) == {"failed": 1}
    assert staffed.tasks(job)[0]["error"] == "time limit reached"


def test_launch_errors_name_their_cause(staffed):
    (staffed.work / "file").touch()
    for flag, cause in [("--cwd=file/x", "cannot work in"), ("--stdout=file/x", "cannot write to")]:
        (task,) = staffed.tasks(staffed.submit("--wait", flag, "true"))
        assert task["error"] == f"{cause} '{staffed.work}/file/x': Not a directory"


def test_progress(staffed):
    result = staffed.run("submit", "--progress", "--array=0-3", "sh", "-c", "exit $HQ_TASK_ID")
    assert result.stdout.endswith(f"[{'#' * 40}] 1/1 jobs, 4/4 tasks 1 FINISHED 3 FAILED\n")


def test_a_request_as_it_is_shown(served):
    job = served.submit(
        "--cpus=2.5tight!", "--resource=mem=2G", "--resource", "gpus/amd = all", "--weight=2.5",
        "--time-request=1:30", "--pin=omp", "--task-dir", "--crash-limit=never-restart",
        "--max-fails=3", "--stream=logs", "--stderr=none", "true",
    )  # fmt: skip
    spec = served.description(job)
    needs = {"cpus": {"ForceTight": 25000}, "gpus/amd": "All", "mem": {"Compact": 20480000}}
    assert spec["resources"] == [
        {
            "n_nodes": 0,
            "min_time": 90.0,
            "weight": 25000,
            "resources": [{"resource": name, "request": need} for name, need in needs.items()],
        }
    ]
    assert (spec["pin_mode"], spec["task_dir"]) == ("openmp", True)
    assert (spec["program"]["stdout"], spec["program"]["stderr"]) == ("<pipe>", None)
    assert (spec["crash_limit"], served.json("job", "info", job)[0]["max_fails"]) == (
        "never-restart",
        3,
    )
    record = parse_record(served.run("job", "info", job).stdout)
    assert record["Resources"] == (
        "cpus: 2.5 tight!\ngpus/amd: all\nmem: 2048 compact\n[weight: 2.5]"
    )
    assert [record[label] for label in ("Pin", "Stdout", "Stderr", "Crash limit")] == [
        "omp",
        "<Stream>",
        "<None>",
        "never-restart",
    ]


def test_a_request_that_no_worker_can_meet_is_accepted_with_a_warning(staffed):
    result = staffed.run("submit", "--resource=fpga=1", "true")
    assert (" WARN " in result.stderr, "fpga" in result.stderr) == (True, True)
    assert staffed.counts(1) == {"waiting": 1}


def test_a_task_on_several_nodes(staffed):
    staffed.start_worker("--hostname=node2")
    job = staffed.submit("--wait", "--nodes=2", "true")
    (task,) = staffed.tasks(job)
    assert (sorted(task["workers"]), "worker" in task) == ([1, 2], False)
    record = parse_record(staffed.run("task", "info", job, 0).stdout)
    assert sorted(record["Worker"].split("\n")) == ["node1", "node2"]
    assert (record["Resources"], record["Task dir"]) == ("nodes: 2", "yes")


def test_max_fails_aborts_the_rest(staffed):
    flags = ("--array=1-50", "--cpus=2", "--max-fails=1")
    script = "[ $HQ_TASK_ID -gt 2 ] && sleep 1000"
    result = staffed.run("submit", "--progress", *flags, "sh", "-c", script)
    assert result.stdout.endswith("50/50 tasks 2 FAILED 48 ABORTED\n")
    assert staffed.tasks(1)[-1] == {"id": 50, "state": "aborted"}
    record = parse_record(staffed.run("job", "info", 1).stdout)
    assert record["State"].endswith("]\nFAILED (2)\nABORTED (48)")
    assert "aborted 48 tasks" in staffed.run("run", *flags, "sh", "-c", script, status=1).stderr


def test_each_task_gets_a_copy_of_stdin(staffed):
    data = bytes(range(256)) * 1000
    result = staffed.run(
        "submit", "--wait", "--stdin", "--array=1-2", "cat", input=data, text=False
    )
    assert result.stdout.splitlines()[1:] == [b"Job submitted successfully, job ID: 1"]
    assert staffed.run("job", "cat", 1, "stdout", text=False).stdout == 2 * data
    assert staffed.run("run", "--stdin", "cat", input="text").stdout == "text"


def test_streamed_output_is_not_for_job_cat(staffed):
    job = staffed.submit("--wait", "--stream=logs-%{JOB_ID}", "echo", "hello")
    assert "output-log" in staffed.run("job", "cat", job, "stdout").stderr
    assert staffed.run("output-log", "logs-1", "cat", job, "stdout").stdout == "hello\n"


@pytest.mark.parametrize("how", ["--wait", "--progress"])
def test_on_notify_runs_for_each_message_in_order(staffed, how):
    listener = (
        """sh -c 'sleep 0.1; echo $HQ_JOB_ID $HQ_TASK_ID $HQ_WORKER_ID "$1" >> heard; false' -"""
    )
    script = '$HQ task notify "a b"; $HQ task notify c; $HQ task notify d'
    result = staffed.run("submit", how, "--on-notify", listener, "--array=7", "sh", "-c", script)
    assert staffed.lines("heard") == ["1 7 1 a b", "1 7 1 c", "1 7 1 d"]
    assert result.stderr.count("WARN --on-notify: sh exited with 1") == 3


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        (["--stdout=%{TASKID}"], "%{TASKID} in '%{TASKID}' is not a placeholder"),
        (["--array=1-2", "--stdout=log"], "Every task will overwrite 'log'"),
        (["--stdout=%{ENTRY}"], "only in arguments"),
        (["echo", "%{TASK_ID}"], "leaves placeholders in arguments alone"),
        (["--env=A=1", "--env=A=2"], "sets A more than once"),
        (["--array=1-500"], "1000 output files"),
        (["--stream=%{TASK_ID}"], "not a placeholder of the stream's path"),
        (["--nodes=2", "--resource=gpus=1"], "whole workers"),
        (["--on-notify=echo"], "without --wait"),
    ],
)
def test_likely_mistakes_are_warned_of(served, flags, warning):
    assert warning in served.run("submit", *flags, "true").stderr


@pytest.mark.parametrize(
    ("flags", "contents", "status", "cause"),
    [
        (["--array=5-1"], b"", 2, "ends before it starts"),
        (["--array=1-4,4"], b"", 2, "4 is given twice"),
        (["--array=0-4000000000"], b"", 1, "limit of 100000000"),
        (["--cpus=0"], b"", 2, "--cpus"),
        (["--cpus=2 loose"], b"", 2, "compact!"),
        (["--cpus=0.00001"], b"", 2, "4 decimals"),
        (["--resource=gpus"], b"", 2, "NAME=AMOUNT"),
        (["--resource=gpus=0"], b"", 2, "above 0"),
        (["--resource=mem=2X"], b"", 2, "unit of memory"),
        (["--resource=a=1", "--resource=a=2"], b"", 1, "twice"),
        (["--cpus=1", "--resource=cpus=2"], b"", 1, "exclude each other"),
        (["--nodes=2", "--cpus=2"], b"", 2, "excludes"),
        (["--nodes=2", "--pin=omp"], b"", 2, "excludes"),
        (["--weight=0"], b"", 2, "at least 0.0001"),
        (["--crash-limit=0"], b"", 2, "never-restart"),
        (["--directives=stdin"], b"", 1, "needs --stdin"),
        (["--stdin", "--each-line=-"], b"", 1, "has taken stdin"),
        (["--time-limit=soon"], b"", 2, "not a duration"),
        (["--priority=1.5"], b"", 2, "not a whole number"),
        (["--name=a", "--name=b"], b"", 2, "more than once"),
        (["--each-line=file", "--from-json=file"], b"", 2, "excludes"),
        (["--stdout=a:b"], b"", 2, "cannot contain ':'"),
        (["--colour"], b"", 2, "--colour"),
        (["--name=a\tb"], b"", 1, "tab"),
        (["--cwd=%{CWD}/x"], b"", 1, "%{SUBMIT_DIR}"),
        (["--each-line=missing"], b"", 1, "missing: No such file"),
        (["--each-line=."], b"", 1, "Is a directory"),
        (["--each-line=file"], b"a\nb\0c\n", 1, "file, line 2"),
        pytest.param(["--each-line=file"], b"x" * 200_000, 1, "limit of 127 KiB", id="long"),
        (["--from-json=file"], b'{"a": 1}', 1, "must hold a JSON array"),
        (["--from-json=file"], b"[1,\n2,]", 1, "line 2"),
        pytest.param(
            ["--from-json=file"], b"[" * 99999 + b"]" * 99999, 1, "limit of 100", id="deep"
        ),
    ],
)
def test_bad_input_is_refused_before_anything_happens(cluster, flags, contents, status, cause):
    (cluster.work / "file").write_bytes(contents)
    assert cause in cluster.run("run", *flags, "true", status=status).stderr
    assert not cluster.dir.exists()
