"""`journal export`, `replay`, `stream`, `prune` and `flush`."""

import json
import re
import signal

from lab.cluster import eventually

SD_ZERO = {"secs": 0, "nanos": 0}


def events_in(text):
    lines = [json.loads(line) for line in text.split("\n")[:-1]]
    for line in lines:
        assert list(line) == ["event", "time"]
        assert re.fullmatch(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z", line["time"])
    return [line["event"] for line in lines]


def replay(cluster):
    return events_in(cluster.run("journal", "replay").stdout)


def types_of(events):
    return [event.get("type") for event in events]


def only(events, kind):
    (found,) = (event for event in events if event.get("type") == kind)
    return found


def start_stream(cluster):
    """Gives the process, and a function for the events so far."""
    stream = cluster.spawn("journal", "stream")
    eventually(lambda: "server-start" in stream.log.read_text())
    return stream, lambda: events_in(stream.log.read_text())


def test_a_run_is_told_from_start_to_stop(served):
    served.start_worker("--hostname=n1", "--resource=lic=sum(2.5)", "--detect-resources=none")
    flags = ("--array=2-4:2", "--name=pair", "--priority=3", "--time-limit=90s", "--cpus=2 tight")
    served.wait(served.submit_script("test $HQ_TASK_ID = 2", *flags))
    served.run("worker", "stop", "all")
    uid, journal = served.access()["server_uid"], served.journal()
    live = replay(served)
    served.run("server", "stop")
    served.server.wait(30)
    events = events_in(served.run("journal", "export", journal).stdout)

    assert events == [*live, {"type": "server-stop"}]
    assert events[0] == {"type": "server-start", "server_uid": uid}
    configuration = events[1].pop("configuration")
    assert events[1] == {"type": "worker-connected", "id": 1}
    assert (configuration["hostname"], configuration["idle_timeout"]) == ("n1", None)
    assert configuration["heartbeat_interval"] == {"secs": 8, "nanos": 0}
    assert configuration["resources"]["resources"] == [
        {"name": "cpus", "kind": {"Range": {"start": 0, "end": 1}}},
        {"name": "lic", "kind": {"Sum": {"size": 25000}}},
    ]
    needs = [{"resource": "cpus", "policy": {"Tight": 20000}}]
    variant = {"n_nodes": 0, "resources": needs, "min_time": SD_ZERO, "weight": 10000}
    assert events[2] == {
        "type": "job-created",
        "job": 1,
        "closed_job": True,
        "job_desc": {"name": "pair", "max_fails": None},
        "submit_desc": {
            "submit_dir": str(served.work),
            "stream_path": None,
            "task_desc": {
                "ids": {"ranges": [{"start": 2, "count": 3, "step": 2}]},
                "resources": {"variants": [variant]},
                "time_limit": {"secs": 90, "nanos": 0},
                "priority": 3,
                "crash_limit": {"MaxCrashes": 5},
            },
        },
    }
    assert events[3:-1] == [
        {"type": "task-started", "job": 1, "task": 2, "instance": 0, "worker": 1},
        {"type": "task-finished", "job": 1, "task": 2},
        {"type": "task-started", "job": 1, "task": 4, "instance": 0, "worker": 1},
        {"type": "task-failed", "job": 1, "task": 4, "error": "exit code 1"},
        {"type": "job-completed", "job": 1},
        {"type": "worker-lost", "id": 1, "reason": "Stopped"},
    ]


def test_open_jobs_cancels_and_aborts(staffed):
    (staffed.work / "graph.toml").write_text(
        '[[task]]\nid = 1\ncommand = ["false"]\n[[task]]\ncommand = ["true"]\ndeps = [1]\n'
    )
    staffed.run("job", "open", "--name=mine", "--max-fails=7")
    staffed.run("job", "submit-file", "graph.toml", "--job=1")
    staffed.run("job", "wait", "1", "--without-close")
    staffed.submit("--job=1", "--cpus=9", "--array=5,6", "true")
    staffed.run("job", "cancel", "1", "--reason=enough")
    staffed.run("job", "close", "1")

    events = replay(staffed)[2:]
    assert types_of(events) == [
        *("job-open", "job-created", "task-started", "task-failed", "task-aborted"),
        *("job-created", "job-cancel", "task-canceled", "job-close", "job-completed"),
    ]
    assert events[0] == {"type": "job-open", "job_id": 1, "name": "mine", "max_fails": 7}
    assert (events[1]["closed_job"], events[1]["submit_desc"]["task_desc"]) == (
        False,
        {"n_tasks": 2},
    )
    assert events[4]["tasks"] == [{"job_id": 1, "job_task_id": 2}]
    assert events[6] == {"type": "job-cancel", "job_id": 1, "reason": "enough"}
    assert [task["job_task_id"] for task in events[7]["tasks"]] == [5, 6]


def test_a_multi_node_task_and_a_lost_worker(served):
    flags = ("--overview-interval=50ms", "--detect-resources=none")
    workers = [served.start_worker(*flags) for _ in range(2)]
    served.wait(served.submit("--nodes=2", "true"))
    eventually(lambda: "worker-overview" in types_of(replay(served)))
    workers[1].kill()
    eventually(lambda: "worker-lost" in types_of(replay(served)))
    events = replay(served)
    assert only(events, "task-started")["workers"] == [1, 2]
    assert only(events, "worker-lost")["reason"] == "ConnectionLost"
    state = next(each for each in events if each["type"] == "worker-overview")["hw-state"]["state"]
    assert state["memory_usage"]["total"] > state["memory_usage"]["free"] > 0
    assert (state["nvidia_gpus"], state["amd_gpus"]) == (None, None)


def test_only_live_listeners_hear_notices_and_idle_jobs(staffed):
    stream, heard = start_stream(staffed)
    staffed.run("job", "open")
    staffed.submit_script("$HQ task notify hi", "--job=1")
    eventually(lambda: {"job_id": 1} in heard())
    notice = {"task_id": {"job_id": 1, "job_task_id": 0}, "worker_id": 1, "message": [104, 105]}
    assert notice in heard()
    assert None not in types_of(replay(staffed))
    staffed.run("server", "stop")
    assert stream.wait(30) == 0
    assert types_of(heard()).count("server-stop") == 1


def test_a_stream_goes_on_through_a_prune_and_a_crash(staffed):
    stream, heard = start_stream(staffed)
    staffed.wait(staffed.submit("true"))
    staffed.run("journal", "prune")
    staffed.wait(staffed.submit("true"))
    eventually(lambda: {"type": "job-completed", "job": 2} in heard())
    staffed.end_server()
    staffed.start_server()
    staffed.wait(staffed.submit("true"))
    eventually(lambda: {"type": "job-completed", "job": 3} in heard())
    assert [event["job"] for event in heard() if event["type"] == "task-finished"] == [1, 2, 3]
    assert stream.poll() is None


def test_prune_drops_what_has_ended_and_keeps_the_rest(staffed):
    staffed.wait(staffed.submit("true"))
    staffed.run("worker", "stop", "1")
    staffed.start_worker()
    waiting = staffed.submit("--cpus=9", "true")
    for command in ("prune", "flush"):
        assert staffed.run("journal", command).stdout == ""
    events = events_in(staffed.run("journal", "export", staffed.journal()).stdout)
    assert types_of(events) == ["server-start", "worker-connected", "job-created"]

    staffed.end_server(signal.SIGTERM)
    staffed.start_server()
    assert [job["id"] for job in staffed.json("job", "list", "--all")] == [waiting]
    assert staffed.submit("true") == waiting + 1


def test_export_tells_what_it_can_of_a_torn_or_damaged_file(staffed):
    staffed.wait(staffed.submit("--array=1-3", "true"))
    whole, copy = staffed.journal().read_bytes(), staffed.work / "copy"
    copy.write_bytes(whole[:-3])
    assert "job-created" in staffed.run("journal", "export", copy).stdout

    copy.write_bytes(whole[:40] + bytes(8) + whole[48:])
    result = staffed.run("journal", "export", copy, status=1)
    assert "job-completed" in result.stdout
    assert "copy is damaged" in result.stderr

    copy.write_text("Dear diary, today I submitted a job.")
    assert "not a Towline journal" in staffed.run("journal", "export", copy, status=1).stderr
    assert "nowhere" in staffed.run("journal", "export", "nowhere", status=1).stderr


def test_the_reasons_for_which_workers_are_lost(served, relay_to):
    def reasons():
        return {each["id"]: each["reason"] for each in replay(served) if "reason" in each}

    relay = relay_to("worker")
    # Its task keeps this worker alive. Were it to exit, the server would see that it is gone.
    served.start_worker("--on-server-lost=finish-running", "--heartbeat=1s", cpus=3, env=relay.env)
    served.submit_script("echo >> started; sleep 1000", "--cpus=3")
    served.await_lines("started", 1)
    relay.is_silent = True
    served.start_worker("--idle-timeout=1s")
    served.start_worker("--time-limit=2s")
    eventually(lambda: len(reasons()) == 3)
    assert reasons() == {1: "HeartbeatLost", 2: "IdleTimeout", 3: "TimeLimitReached"}
    assert "|  1 | HEARTBEAT LOST " in served.run("worker", "list", "--all").stdout


def test_crash_limits_policies_and_variants(served):
    served.start_worker("--on-server-lost=finish-running")
    requests = "request = [{ resources = { fpga = 1 } }, { resources = { cpus = 1 } }]"
    served.wait(served.submit_file(f'[[task]]\ncommand = ["true"]\n{requests}'))
    for limit in ("never-restart", "unlimited"):
        served.submit(f"--crash-limit={limit}", "--cpus=9", "true")
    events = replay(served)
    assert only(events, "worker-connected")["configuration"]["on_server_lost"] == "FinishRunning"
    assert only(events, "task-started")["variant"] == 1
    limits = [each["submit_desc"]["task_desc"]["crash_limit"] for each in events[-2:]]
    assert limits == ["NeverRestart", "Unlimited"]
