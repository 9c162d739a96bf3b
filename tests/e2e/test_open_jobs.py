"""Jobs that take one submit after another."""

import pytest
from lab.cluster import eventually, parse_list, parse_record


def test_open_in_each_mode(served):
    assert served.run("job", "open").stdout == "Job 1 is open.\n"
    assert served.run("job", "open", "--output-mode=quiet").stdout == "2\n"
    assert served.json("job", "open", "--name=sweep", "--max-fails=4") == {"id": 3}
    listed = served.run("job", "list").stdout
    assert parse_list(listed)[1::2] == [
        ["*1", "job", "OPENED", "0"],
        ["*3", "sweep", "OPENED", "0"],
    ]
    assert listed.endswith("* marks an open job.\n")
    quiet = ("--output-mode=quiet", "job", "list")
    assert served.run(*quiet, "--filter=opened").stdout == "1 OPENED\n2 OPENED\n3 OPENED\n"
    assert served.run(*quiet, "--filter=waiting,running").stdout == ""

    (detail,) = served.json("job", "info", 3)
    assert (detail["info"]["is_open"], detail["max_fails"], detail["submits"]) == (True, 4, [])
    record = parse_record(served.run("job", "info", 3).stdout)
    assert (record["Session"], record["Tasks"]) == ("open", "0")


def test_implicit_ids_go_on_from_the_highest(staffed):
    staffed.run("job", "open")
    (staffed.work / "list").write_text("a\nb\n")
    show = ("sh", "-c", "echo $HQ_TASK_ID$HQ_ENTRY")
    for flags in ([], ["--array=3-7:2"], ["--each-line=list"]):
        assert staffed.submit("--job=1", *flags, *show) == 1
    staffed.submit_file('[array]\nentries = ["c"]\ncommand = ["echo", "array"]', "--job=1")
    staffed.submit_file('[[task]]\nid = 4\ncommand = ["echo", "graph"]', "--job=1")
    staffed.run("job", "close", 1)
    assert staffed.output(1).split() == ["0", "3", "graph", "5", "7", "8a", "9b", "array"]

    record = parse_record(staffed.run("job", "info", 1).stdout)
    assert (record["Tasks"], record["Session"]) == ("8; Ids: 0,3-5,7-10", "closed")
    assert not {"Command", "Submission directory"} & set(record)
    submits = staffed.json("job", "info", 1)[0]["submits"]
    assert [kind for submit in submits for kind in submit] == 4 * ["array"] + ["graph"]


@pytest.mark.parametrize(
    "flags",
    [
        "--job=1 --array=0",
        "--job=1 --name=x",
        "--job=1 --max-fails=1",
        "--job=2",
        "--job=0",
        "--job=3",
    ],
)
def test_refused_submits(served, flags):
    served.run("job", "open")
    served.submit("--job=1", "true")
    served.submit("true")
    assert "error" in served.json("submit", *flags.split(), "true", status=1)
    assert [job["task_count"] for job in served.json("job", "list")] == [1, 1]


def test_waiting_lasts_until_the_job_is_closed(staffed):
    staffed.run("job", "open")
    waiters = [
        staffed.spawn("submit", "--job=1", "--wait", "true"),
        staffed.spawn("job", "wait", 1),
    ]
    eventually(lambda: staffed.counts(1) == {"finished": 1})
    assert staffed.run("job", "wait", "--without-close", 1).stdout == ""
    assert [waiter.poll() for waiter in waiters] == [None, None]
    staffed.run("job", "close", "last")
    assert [waiter.wait(30) for waiter in waiters] == [0, 0]


def test_cancel_and_forget_leave_it_open(served):
    served.run("job", "open")
    assert "ERROR Job 1 has no task to cancel" in served.run("job", "cancel", 1).stderr
    served.submit("--job=1", "true")
    served.run("job", "cancel", 1)
    assert "0 jobs forgotten" in served.run("job", "forget", 1).stderr
    assert parse_list(served.run("job", "list").stdout)[1] == ["*1", "job", "CANCELED", "1"]


def test_close_logs_a_line_for_each_job(served):
    served.submit("true")
    for _ in range(25):
        served.run("job", "open")
    result = served.run("job", "close", "1-2,99")
    assert (result.stdout, result.stderr.count(" ERROR "), result.stderr.count(" INFO ")) == (
        "",
        2,
        1,
    )
    assert served.run("job", "close", "all").stderr.count(" INFO ") == 24
    assert "25 jobs forgotten, 1 kept" in served.run("job", "forget", "all").stderr
