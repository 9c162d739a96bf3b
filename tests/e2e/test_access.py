"""Access files made in advance, and the other flags of `server start`."""

import json
import re
import socket

import pytest
from lab.cluster import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def generate(cluster, *flags, status=0):
    client = free_port()
    worker = eventually(lambda: (port := free_port()) != client and port)
    ports = (f"--client-port={client}", f"--worker-port={worker}")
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
    assert cluster.access().items() >= read(cluster, "full.json").items()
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


def test_the_client_has_a_host_of_its_own(cluster):
    generate(cluster, "--host=both", "--client-host=outer")
    full = read(cluster, "full.json")
    assert (full["client"]["host"], full["worker"]["host"]) == ("outer", "both")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--worker-port=7000", 1, "must differ"),
        ("--worker-port=0", 2, "from 1 to 65535"),
        ("--worker-port=7001 --client-file=nodir/a.json", 1, "nodir/a.json: No such file"),
        ("--worker-port=7001 --client-file=./full.json", 1, "named twice"),
    ],
)
def test_a_refused_generate_access_leaves_nothing(cluster, flags, status, cause):
    command = ("server", "generate-access", "full.json", "--client-port=7000", *flags.split())
    assert cause in cluster.run(*command, status=status).stderr
    assert list(cluster.work.iterdir()) == []


def test_a_journal_needs_its_directory(cluster):
    error = cluster.run("server", "start", "--journal=nodir/j", status=1).stderr
    assert "nodir/j: No such file" in error
