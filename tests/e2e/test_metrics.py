"""`server start --metrics-port`."""

import re
import socket
import subprocess
import urllib.request

import pytest
from lab.cluster import PROGRAM, eventually
from lab.gpus import Gpus
from lab.queues import FAST, add_queue, install


def start(cluster, *flags):
    server = cluster.start_server("--metrics-port=0", *flags)
    return re.search(r"http://\S+", server.log.read_text())[0]


def scrape(url):
    with urllib.request.urlopen(url, timeout=30) as reply:
        return reply.read().decode()


def values(url):
    lines = (line.split(" ") for line in scrape(url).splitlines() if not line.startswith("#"))
    return {name.removeprefix("towline_"): float(value) for name, value in lines}


def test_the_metrics_are_true_and_promtool_accepts_them(cluster, promtool):
    cluster.env |= FAST
    pending = r"[ ! -e $work/sent ] || printf '7\037PENDING\037Priority\n'"
    install(
        cluster, sbatch="touch $work/sent; echo Submitted batch job 7", squeue=pending, scancel=""
    )
    url = start(cluster)
    empty = scrape(url)
    cluster.start_worker(env=Gpus(cluster.base / "gpus", PROGRAM).env)
    cluster.run("submit", "--wait", "--array=1-5", "sh", "-c", "exit $((HQ_TASK_ID / 4))")
    cluster.submit("--array=1-3", "--gpus=1", "--cpus=2", "sleep", "1000")
    add_queue(cluster, "slurm", "--backlog=1", "--resource=gpus=[0]")
    expected = {
        'tasks{state="finished"}': 3,
        'tasks{state="failed"}': 2,
        'tasks{state="running"}': 1,
        'tasks{state="waiting"}': 2,
        'attempts_total{state="failed"}': 2,
        'workers{state="running"}': 1,
        'cpus{state="busy"}': 2,
        'lanes{state="up"}': 1,
        'gpus{state="held"}': 1,
        'gpus{state="free"}': 1,
        "gpu_memory_bytes": 48 << 30,
        "gpu_waiters": 2,
        'allocations{queue="1",manager="slurm",state="waiting"}': 1,
    }
    eventually(lambda: expected.items() <= values(url).items())
    found = values(url)
    for name in ("loop_step_seconds", "journal_sync_seconds"):
        assert found[f"{name}_count"] == found[name + '_bucket{le="+Inf"}'] > 3
        assert found[f"{name}_sum"] > 0

    def is_accepted(text):
        return (
            subprocess.run(["promtool", "check", "metrics"], input=text, text=True).returncode == 0
        )

    assert is_accepted(empty) and is_accepted(scrape(url))
    assert not is_accepted(empty.replace("recoveries_total", "recoveries"))


def test_a_rebuilt_lane_is_counted(cluster, relay_to):
    url = start(cluster)
    relay = relay_to("worker", reset_every=1)
    assert values(url)["lane_recoveries_total"] == 0
    cluster.start_worker(env=relay.env)
    eventually(lambda: values(url)["lane_recoveries_total"] > 0)


def test_the_port_is_on_loopback_and_outlasts_a_restart(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = cluster.run("server", "start", f"--metrics-port={port}", status=1).stderr
        assert "another --metrics-port" in error
    url = f"http://127.0.0.1:{port}/metrics"
    cluster.start_server(f"--metrics-port={port}")
    started = values(url)["start_time_seconds"]
    cluster.run("server", "restart")
    assert values(url)["start_time_seconds"] > started
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))


def test_another_address(cluster):
    flag = "--metrics-address=127.0.0.2"
    assert "needs a --metrics-port" in cluster.run("server", "start", flag, status=1).stderr
    url = start(cluster, flag)
    assert url.startswith("http://127.0.0.2:")
    with socket.create_connection(("127.0.0.2", int(re.search(r":(\d+)", url)[1]))) as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert b"towline_build_info" in connection.makefile("rb").read()
