"""`task explain`."""

from lab.cluster import parse_list

GRAPH = """
[[task]]
command = ["true"]
request = [{ n_nodes = 3 }]
[[task]]
command = ["true"]
deps = [1]
request = [
    { resources = { cpus = 4 }, time_request = "2h" },
    { resources = { cpus = 1, fpga = "all" } },
]
"""


def test_each_worker_and_variant_is_compared(staffed):
    staffed.start_worker("--resource=fpga=[a]", "--time-limit=1h", "--group=other", cpus=8)
    job = staffed.submit_file(GRAPH)
    text = staffed.run("task", "explain", job, 2).stdout
    assert text.splitlines()[:2] == [
        "Task 1@2 is not ready to run: it waits for 1 of the 1 task that it depends on.",
        "It can run on 1 of 2 workers: 2",
    ]
    rows = parse_list(text)
    assert rows[5].pop(4).startswith("59m")
    assert rows == [
        ["Worker Id", "Runnable", "Variant", "Type", "Provides", "Request"],
        ["1", "No", "0", "time", "unknown", "2h"],
        ["", "", "", "cpus", "2", "4"],
        ["", "", "1", "cpus", "2", "1"],
        ["", "", "", "fpga", "0", "all"],
        ["2", "Yes (1/2)", "0", "time", "2h"],
        ["", "", "", "cpus", "8", "4"],
        ["", "", "1", "cpus", "8", "1"],
        ["", "", "", "fpga", "1", "all"],
    ]
    rows = parse_list(staffed.run("task", "explain", job, 1).stdout)
    assert rows[1] == ["1", "No", "0", "nodes", "group size 1", "3 nodes"]


def test_json(staffed):
    job = staffed.submit_file(GRAPH)
    explained = staffed.json("task", "explain", "last", 2)
    (worker,) = explained["explanation"].pop("workers")
    assert explained == {
        "task_id": {"job_id": job, "job_task_id": 2},
        "explanation": {"n_task_deps": 1, "n_waiting_deps": 1},
    }
    assert worker["variants"][0] == [
        {"Time": {"min_time": {"secs": 7200, "nanos": 0}, "remaining_time": None}},
        {"Resources": {"resource": "cpus", "request_amount": 40000, "worker_amount": 20000}},
    ]
    assert staffed.json("task", "explain", job, 1)["explanation"]["workers"] == [
        {"worker_id": 1, "variants": [[{"WorkerGroup": {"n_nodes": 3, "group_size": 1}}]]}
    ]


def test_only_a_task_that_has_not_ended_is_explained(served):
    served.submit("true")
    assert served.run("task", "explain", 1, 0).stdout == (
        "Task 1@0 is ready to run.\nIt can run on 0 of 0 workers.\n"
    )
    served.run("job", "cancel", 1)
    for job, task, cause in [(1, 0, "has ended"), (1, 1, "no task 1"), (2, 0, "no job 2")]:
        assert cause in served.run("task", "explain", job, task, status=1).stderr


def test_a_multi_node_task_needs_its_able_workers_in_one_group(staffed):
    def explain(job):
        return staffed.run("task", "explain", job, 0).stdout

    staffed.start_worker("--time-limit=60s")
    job = staffed.submit("--nodes=2", "--time-request=5m", "sleep", "99")
    assert explain(job).splitlines()[1:3] == [
        "It can run on 1 of 2 workers: 1",
        "It cannot start: no group has enough workers that are able to run it.",
    ]
    staffed.start_worker("--group=other")
    staffed.start_worker("--group=other", "--time-limit=60s")
    assert "2 of 4 workers: 1,3\nIt cannot start: no group" in explain(job)
    staffed.start_worker()
    assert "no group" not in explain(job)
    assert "no group" not in explain(staffed.submit("--nodes=2", "--time-request=5m", "true"))
    assert "no group" not in explain(staffed.submit("--cpus=9", "true"))


def test_a_worker_that_would_warn_at_once_cannot_run_it(served):
    served.start_worker("--time-limit=10m")
    job = served.submit("--warn-signal=USR1@20m", "true")
    (worker,) = served.json("task", "explain", job, 0)["explanation"]["workers"]
    assert worker["variants"][0][0]["Time"]["min_time"]["secs"] == 20 * 60 + 1
