"""Access files made in advance, and the other flags of `server start`."""

import json
import re
import socket

from lab.cluster import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def generate(cluster, *flags, status=0):
    ports = (f"--client-port={free_port()}", f"--worker-port={free_port()}")
    return cluster.run("server", "generate-access", "full.json", *ports, *flags, status=status)


def read(cluster, name):
    return json.loads((cluster.work / name).read_text())


def test_generate_access(cluster):
    flags = ("--host=both", "--worker-host=inner", "--client-file=c.json", "--worker-file=w.json")
    assert generate(cluster, *flags).stdout == ""
    full = read(cluster, "full.json")
    assert re.fullmatch(r"[A-Za-z0-9]{6}", full["server_uid"])
    assert (full["client"]["host"], full["worker"]["host"]) == ("both", "inner")
    assert full["client"]["secret_key"] != full["worker"]["secret_key"]
    for name, role in [("c.json", "client"), ("w.json", "worker")]:
        assert read(cluster, name) == {"version": full["version"], role: full[role]}
        assert (cluster.work / name).stat().st_mode & 0o777 == 0o400

    assert "exists" in generate(cluster, status=1).stderr
    assert read(cluster, "full.json") == full
    assert "required" in cluster.run("server", "generate-access", "x", status=2).stderr
    assert "whole file" in cluster.run("server", "start", "--access-file=c.json", status=1).stderr


def test_files_made_in_advance_reach_the_server(cluster):
    generate(cluster, "--host=127.0.0.1", "--client-file=c.json", "--worker-file=w.json")
    cluster.spawn("server", "start", "--access-file=full.json")
    cluster.run("server", "wait")
    assert cluster.access() == read(cluster, "full.json")
    cluster.start_worker(env=cluster.other_dir("worker", read(cluster, "w.json")))
    client = cluster.other_dir("client", read(cluster, "c.json"))
    assert cluster.output(cluster.submit("echo", "hello", env=client)) == "hello\n"


def test_flags_and_the_journal_override_the_file(served):
    uid, journal = served.access()["server_uid"], served.journal()
    served.submit("true")
    served.run("server", "stop")
    served.server.wait(30)
    generate(served, "--host=elsewhere")
    port = free_port()
    served.start_server(
        "--access-file=full.json", f"--worker-port={port}", f"--journal={journal}",
        "--disable-worker-authentication-and-encryption",
    )  # fmt: skip
    key = read(served, "full.json")["worker"]["secret_key"]
    assert served.access()["worker"] == {"host": "127.0.0.1", "port": port, "secret_key": key}
    assert served.access()["server_uid"] == uid


def test_authentication_is_off_only_while_the_flags_say_so(cluster):
    roles = ("client", "worker")
    cluster.start_server(*(f"--disable-{role}-authentication-and-encryption" for role in roles))
    keyless = cluster.access()
    assert [keyless[role]["secret_key"] for role in roles] == [None, None]
    cluster.start_worker()
    assert cluster.wait(cluster.submit("true")) == {"finished": 1}

    cluster.end_server()
    cluster.start_server()
    assert all(cluster.access()[role]["secret_key"] for role in roles)
    cluster.run("job", "list", env=cluster.other_dir("keyless", keyless), status=1)
    assert cluster.wait(cluster.submit("true")) == {"finished": 1}


def test_the_servers_idle_timeout_and_its_needless_flags(cluster):
    cluster.start_server(
        "--idle-timeout=1s", "--journal-flush-period=1h", "--scheduler-time-limit=5"
    )
    assert cluster.start_worker().wait(30) == 0
    eventually(lambda: cluster.worker_states() == ["idle_timeout"])


def test_debug_dump(staffed):
    assert staffed.run("server", "debug-dump", "dump.json", cwd=staffed.base).stdout == ""
    assert "tako" in json.loads((staffed.base / "dump.json").read_text())
    assert "missing" in staffed.run("server", "debug-dump", "missing/dump", status=1).stderr
