"""How an instance becomes a worker, and how it ends itself."""

import contextlib
import hashlib
import hmac
import http.client
import json
import re
import socket
import subprocess
import threading

import pytest
from lab.cluster import PROGRAM, eventually, parse_record
from lab.ec2 import IMAGE, TYPES
from lab.queues import FAST, add_queue

BY_IMAGE = (f"--image={IMAGE}", f"--instance-type={TYPES[0]}")
INSTALLED = f"--program={PROGRAM.resolve()}"
SELF_TERMINATED = "Client.InstanceInitiatedShutdown"


@pytest.fixture
def cloud(cluster, ec2):
    """A server that cannot terminate instances, so that they have to end themselves."""
    ec2.denied = {"TerminateInstances"}
    cluster.start_server(env=FAST)
    return cluster


def add(cluster, *flags, route=BY_IMAGE):
    add_queue(cluster, "ec2", *route, "--shared-disk", "--max-worker-count=1", *flags)


def first_instance(ec2):
    return eventually(lambda: next(iter(ec2.instances.values()), None))


def await_end(instance):
    eventually(lambda: not instance.is_alive)
    assert instance.reason == SELF_TERMINATED


def log_of(cluster, instance):
    return eventually(
        lambda: cluster.run("alloc", "log", instance.id, "stderr", status=None).stdout
    )


def setting(instance, name):
    return re.search(f"^{name}=(.*)", instance.user_data.decode(), re.M)[1]


def join(cluster, ec2, instance, token, directory, *flags, **options):
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": ec2.metadata_url(instance)}
    env |= {"AWS_EC2_METADATA_DISABLED": "", "TOWLINE_SERVER_DIR": str(cluster.base / directory)}
    where = ["--hosts=127.0.0.1", f"--port={cluster.access()['worker']['port']}"]
    return cluster.run("worker", "join", *where, f"--token={token}", *flags, env=env, **options)


def fetch(cluster, path, body=None):
    port = cluster.access()["worker"]["port"]
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as server:
        server.request("POST" if body else "GET", path, body)
        reply = server.getresponse()
        return reply.status, reply.read()


def test_a_bare_image_fetches_the_program_works_and_ends(cloud, ec2):
    linked = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True).stdout
    lacked = re.findall(r"lib(?:protobuf|hwloc|udev|fmt|toml|pugi|stdc)\S* => (\S+)", linked)
    assert any("hwloc" in path for path in lacked)  # The C++ ones may be built in.
    ec2.hidden += [PROGRAM.parent, *lacked]
    ec2.add_version("prepared", user_data=f"#!/bin/sh\necho template >>{cloud.work}/steps")
    odd = 'it\'s "$HOME" `id` \\'
    add(
        cloud,
        f"--worker-start-cmd=echo 'start $0' >>{cloud.work}/steps",
        "--worker-wrap-cmd=env WRAPPED=yes",
        f"--worker-stop-cmd=echo stop >>{cloud.work}/steps",
        f"--group={odd}",
        route=["--launch-template=prepared"],
    )
    job = cloud.submit("sh", "-c", 'echo "$WRAPPED ${LD_LIBRARY_PATH-unset}"; hq --version')
    assert cloud.output(job) == "yes unset\n" + cloud.run("--version").stdout
    instance = first_instance(ec2)
    await_end(instance)
    assert cloud.lines("steps") == ["template", "start $0", "stop"]
    assert "idle timeout" in log_of(cloud, instance)

    shown = parse_record(cloud.run("worker", "info", 1).stdout)
    assert (shown["Manager"], shown["Manager Job ID"], shown["Group"]) == ("EC2", instance.id, odd)
    (worker,) = cloud.json("worker", "list", "--all")
    assert worker["allocation"] == {"manager": "EC2", "id": instance.id}


def test_a_token_buys_the_workers_key_for_one_instance_until_it_has_booted(cloud, ec2):
    ec2.boots = False
    add(cloud)
    cloud.submit_script("sleep 600")
    instance = first_instance(ec2)
    access, token = cloud.access(), setting(instance, "token")
    for door in ("client", "worker"):
        assert access[door]["secret_key"] not in instance.user_data.decode()

    # A token outlives the server that made it.
    eventually(lambda: cloud.json("alloc", "info", 1))
    cloud.end_server()
    cloud.start_server(env=FAST)
    order, expiry, key = token.split(".")
    past = f"{order}.{int(expiry) - 901}"
    secret = bytes.fromhex(access["worker"]["secret_key"])
    expired = f"{past}.{hmac.digest(secret, f'towline-join {past}'.encode(), 'sha256').hex()}"
    for who, what, reason in [
        (instance, expired, "has expired"),
        (instance, f"{order}.{int(expiry) + 1}.{key}", "did not give out this token"),
        (ec2.add_foreign(), token, "not for this instance"),
    ]:
        assert reason in join(cloud, ec2, who, what, "refused", status=1).stderr
    assert not (cloud.base / "refused").exists()

    join(cloud, ec2, instance, token, "joined")
    granted = json.loads((cloud.base / "joined/access.json").read_text())
    assert granted["worker"] == access["worker"]
    assert "client" not in granted
    assert "belongs to a server" in join(cloud, ec2, instance, token, "joined", status=1).stderr
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": ec2.metadata_url(instance)}
    env |= {"AWS_EC2_METADATA_DISABLED": "", "TOWLINE_SERVER_DIR": str(cloud.base / "joined")}
    cloud.start_worker("--manager=ec2", env=env)
    eventually(lambda: cloud.json("alloc", "info", 1)[0]["status"] == "running")
    assert "joined already" in join(cloud, ec2, instance, token, "again", status=1).stderr


def test_an_instance_waits_for_the_server_to_learn_of_it(cloud, ec2):
    ec2.lose_reply(times=1000)
    ec2.unlisted_for = 600
    add(cloud, INSTALLED)
    job = cloud.submit_script("true")
    instance = first_instance(ec2)
    early = join(
        cloud, ec2, instance, setting(instance, "token"), "early", "--timeout=0s", status=1
    )
    assert "not confirmed yet" in early.stderr
    ec2.heal()
    assert cloud.wait(job) == {"finished": 1}
    assert len(ec2.instances) == 1
    assert parse_record(cloud.run("worker", "info", 1).stdout)["Group"] == "ec2-1"


def test_the_port_serves_only_a_live_order_and_outlasts_idle_visitors(cloud, ec2):
    ec2.boots = False
    add(cloud)
    cloud.submit_script("true")
    instance = first_instance(ec2)
    order, digest = setting(instance, "order"), hashlib.sha256(PROGRAM.read_bytes()).hexdigest()
    eventually(lambda: cloud.json("alloc", "info", 1))
    with contextlib.ExitStack() as idlers:
        for _ in range(300):
            address = ("127.0.0.1", cloud.access()["worker"]["port"])
            idlers.enter_context(socket.create_connection(address)).sendall(b"GET /")
        eventually(lambda: fetch(cloud, f"/{order}/{digest}") == (200, PROGRAM.read_bytes()))
    for path, status in [
        (f"/{'0' * 16}/{digest}", 410),
        (f"/{order}/access.json", 410),
        (f"/{order}/../access.json", 404),
        ("/", 404),
    ]:
        assert fetch(cloud, path) == (status, b"")
    assert fetch(cloud, f"/{order}/log/i-other", b"text")[0] == 410
    assert fetch(cloud, f"/{order}/log/{instance.id}", b"x" * 32769)[0] == 413
    assert fetch(cloud, f"/{order}/log/{instance.id}", b"\x1b[2J\n")[0] == 200
    assert log_of(cloud, instance) == "\\x1b[2J\n"


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--program=/opt/absent", "/opt/absent: not found"),
        ("--worker-start-cmd=seq 100000; echo no module >&2; false", "100000\nno module"),
        ("--worker-start-cmd=echo '", "unexpected EOF"),
    ],
)
def test_an_instance_that_cannot_work_says_why_and_ends(cloud, ec2, flag, reason):
    add(cloud, flag)
    cloud.submit_script("true")
    instance = first_instance(ec2)
    await_end(instance)
    assert reason in log_of(cloud, instance)


def test_a_damaged_program_is_not_run(cloud, ec2):
    ec2.tools["curl"] = (
        'PATH=${PATH#*:} curl "$@"\n'
        'for word; do case $word in */bin/towline) echo >>"$word" ;; esac; done'
    )
    add(cloud, "--reconnect-timeout=2s")
    cloud.submit_script("true")
    instance = first_instance(ec2)
    await_end(instance)
    assert "Cannot fetch towline" in log_of(cloud, instance)
    assert cloud.worker_states() == []


def test_the_time_limit_ends_an_instance_that_hangs(cloud, ec2):
    add(cloud, INSTALLED, "--time-limit=3s", "--worker-start-cmd=sleep 600")
    cloud.submit_script("true")
    instance = first_instance(ec2)
    await_end(instance)
    assert "The time limit is reached" in log_of(cloud, instance)


@pytest.mark.parametrize(
    ("limit", "seconds"), [("1s", (1, 3)), ("4s", (2, 4)), ("12s", (7, 12)), ("1m", (55, 60))]
)
def test_the_worker_is_due_to_leave_before_its_instance(cloud, ec2, limit, seconds):
    ec2.boots = False
    add(cloud, INSTALLED, f"--time-limit={limit}")
    cloud.submit_script("true")
    instance = first_instance(ec2)
    assert (int(setting(instance, "worktime")), int(setting(instance, "walltime"))) == seconds


def test_tasks_work_beside_the_program_unless_told_otherwise(cloud, ec2):
    add_queue(cloud, "ec2", *BY_IMAGE, INSTALLED, "--max-worker-count=1")
    where = cloud.output(cloud.submit("pwd"))
    (work,) = first_instance(ec2).machine.home.glob("tmp/towline.*/work")
    assert where.startswith(f"{work}/")
    assert work.stat().st_mode & 0o7777 == 0o1777  # For a worker that runs as another user.


def test_a_queue_sets_the_work_directory_and_the_cache(cloud, ec2):
    disk = cloud.base / "other $disk"
    flags = [f"--work-dir={disk}", "--input-cache=0", "--idle-timeout=10m"]
    add_queue(cloud, "ec2", *BY_IMAGE, INSTALLED, "--max-worker-count=1", *flags)
    (cloud.work / "input").write_text("more than the cache holds")
    assert cloud.output(cloud.submit("--input=input", "pwd")).startswith(f"{disk}/")
    eventually(lambda: not list(disk.glob("*/input.*")))


def test_an_instance_comes_through_a_tunnel(cloud, ec2, relay_to):
    tunnel = relay_to("worker")
    add(cloud, INSTALLED, f"--server-host=127.0.0.1:{tunnel.port}")
    job = cloud.submit_script("sleep 600")
    instance = first_instance(ec2)
    eventually(lambda: cloud.counts(job) == {"running": 1})
    (path,) = instance.machine.home.glob("tmp/towline.*/server/access.json")
    granted = json.loads(path.read_text())
    assert (granted["worker"]["host"], granted["worker"]["port"]) == ("127.0.0.1", tunnel.port)
    assert "addresses" not in granted
    assert setting(instance, "port") == str(tunnel.port)


@pytest.mark.parametrize("when", ["fetching", "joining", "working"])
def test_an_instance_ends_when_the_server_stays_out_of_reach(cloud, ec2, when):
    is_down = threading.Event()
    if when != "working":
        ec2.on_boot = lambda instance: is_down.wait(30)
    add(cloud, "--reconnect-timeout=2s", *([] if when == "fetching" else [INSTALLED]))
    cloud.submit_script("echo >>started; sleep 600")
    instance = first_instance(ec2)
    if when == "working":
        cloud.await_lines("started", 1)
    cloud.end_server()
    is_down.set()
    await_end(instance)
    reason = {"fetching": "Cannot fetch", "joining": "cannot join", "working": "no contact"}[when]
    assert reason in instance.machine.console.read_text()


def test_a_spot_notice_drains_the_worker(cloud, ec2):
    add(cloud, INSTALLED, "--spot", "--idle-timeout=10m")
    wait = "echo $HQ_TASK_ID $(hostname) >>started; until [ -e go ]; do sleep 0.05; done"
    job = cloud.submit_script(wait, "--array=1-4")
    cloud.await_lines("started", 2)
    instance = first_instance(ec2)
    ec2.give_spot_notice(instance)
    (log,) = instance.machine.home.glob("tmp/towline.*/log")
    eventually(lambda: "No more tasks will start" in log.read_text())
    (cloud.work / "go").touch()
    await_end(instance)
    assert cloud.wait(job) == {"finished": 4}
    hosts = [line.split()[1] for line in cloud.lines("started")]
    assert hosts == ["ip-127-1-0-1"] * 2 + ["ip-127-1-0-2"] * 2


def test_a_task_that_outlasts_a_spot_notice_is_not_charged_a_crash(cloud, ec2):
    add(cloud, INSTALLED, "--spot")
    script = "echo $HQ_INSTANCE_ID >>started; [ $HQ_INSTANCE_ID = 1 ] || sleep 600"
    job = cloud.submit_script(script, "--crash-limit=1")
    cloud.await_lines("started", 1)
    instance = first_instance(ec2)
    ec2.give_spot_notice(instance, seconds=27)
    await_end(instance)
    assert cloud.wait(job) == {"finished": 1}
    assert cloud.lines("started") == ["0", "1"]


def test_a_worker_asks_for_an_instance_id_only_when_told_to(cloud, ec2):
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": ec2.metadata_url(ec2.add_foreign())}
    cloud.start_worker(env=env | {"AWS_EC2_METADATA_DISABLED": ""})
    assert cloud.json("worker", "list")[0]["allocation"] is None
    error = cloud.run("worker", "start", "--manager=ec2", env=env, status=1).stderr
    assert "no EC2 instance" in error
