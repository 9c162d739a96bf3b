"""EC2 queues from end to end. The reconciler's many cases are in the simulation."""

import hashlib
import json
import random
import re
import shutil
import threading
import time

import pytest
from lab.cluster import PROGRAM, eventually, parse_list
from lab.ec2 import BROKEN_IMAGE, IMAGE, LAUNCHES, SUBNETS, TEMPLATE, TYPES
from lab.queues import FAST, add_queue, queue, statuses

BY_IMAGE = (f"--image={IMAGE}", f"--instance-type={TYPES[0]}")
BY_TEMPLATE = (f"--launch-template={TEMPLATE}",)
INSTALLED = f"--program={PROGRAM.resolve()}"
BY_A_CALL = "Client.UserInitiatedShutdown"
MIB = 1 << 20
WINDOW = 4 * MIB  # What may be under way to a worker, and so be sent again.
SLOW = 120  # Seconds for a step that moves hundreds of megabytes on a busy machine.
NEVER = float("inf")


@pytest.fixture
def cloud(cluster, ec2):
    cluster.start_server(env=FAST)
    return cluster


@pytest.fixture
def loopback_bytes(cluster, make_lab):
    """Moves `cluster` to a host of its own, and counts all its traffic. Name it before `ec2`."""
    lab = make_lab(hosts=1, rails=1)
    cluster.prefix = lab.on(1)

    def count():
        (shown,) = json.loads(lab.ip(1, "-json", "-stats", "link", "show", "dev", "lo"))
        return shown["stats64"]["tx"]["bytes"]

    yield count
    cluster.prefix = ()


def add(cluster, *flags, route=BY_IMAGE):
    add_queue(cluster, "ec2", *route, "--cpus=1", INSTALLED, *flags)


def known(cluster):
    """What `alloc info` shows, by instance id."""
    return {each["id"]: each for each in cluster.json("alloc", "info", 1)}


def await_launches(ec2, count):
    eventually(lambda: len(ec2.instances) >= count)
    with ec2.lock:
        return list(ec2.instances.values())


def await_listings(ec2, count):
    """Gives the reconciler so many chances to do the wrong thing."""
    enough = len(ec2.calls_of("DescribeInstances")) + count
    eventually(lambda: len(ec2.calls_of("DescribeInstances")) >= enough)


def await_no_instance(cluster, ec2):
    eventually(lambda: not ec2.alive())
    eventually(lambda: queue(cluster)["instances"] == 0)


def hostname_of(instance):
    return "ip-" + instance.address.replace(".", "-")


def test_an_array_with_a_large_input_outlives_spot_losses_and_a_crash(cluster, loopback_bytes, ec2):
    size, tasks, cap = 200_000_000, 9, 3
    noise = random.Random(0)
    data = b"".join(noise.randbytes(size // 100) for _ in range(100))
    (cluster.work / "big").write_bytes(data)
    (cluster.work / "secret").write_text("not declared")
    # The tasks report to the test, and wait for it, in a folder that is not hidden.
    started, ended, go = (cluster.base / name for name in ("started", "ended", "go"))
    (cluster.work / "task.sh").write_text(f"""#!/bin/sh -e
        for path in {cluster.work}/big {cluster.work}/secret secret {cluster.dir}/hq-current; do
            [ -e $path ] && echo sees || echo blind
        done
        echo $HQ_TASK_ID $HQ_INSTANCE_ID $(hostname) >>{started}
        until [ -e {go} ]; do sleep 0.1; done
        md5sum <big
        dd if=big of=out/$HQ_TASK_ID bs={MIB} skip=$HQ_TASK_ID count=1 status=none
        echo >>{ended}
    """)

    def await_attempts(count):
        eventually(lambda: len(cluster.lines(started)) >= count, SLOW)
        return [line.split() for line in cluster.lines(started)]

    ec2.hidden.append(cluster.work)
    cluster.start_server(env=FAST)
    limits = ["--time-limit=1h", "--idle-timeout=5s", f"--max-worker-count={cap}"]
    cluster.run("alloc", "add", "ec2", *BY_IMAGE, "--spot", "--cpus=1", INSTALLED, *limits)
    # With this limit, a task that is charged one crash fails.
    flags = [f"--array=1-{tasks}", "--crash-limit=1", "--input=big", "--output=out/%{TASK_ID}"]
    job = cluster.submit(*flags, cluster.work / "task.sh")
    task_on = {host: task for task, _, host in await_attempts(cap)}
    warned, unwarned, _ = await_launches(ec2, cap)

    ec2.give_spot_notice(warned, seconds=25)
    await_attempts(cap + 1)
    (log,) = warned.machine.home.glob("tmp/towline.*/log")
    assert "No more tasks will start" in log.read_text()

    # The server dies as the input sets out for the next replacement, and tasks end without it.
    ec2.take(unwarned)
    last = await_launches(ec2, cap + 2)[-1]
    eventually(lambda: last.machine and any(last.machine.home.rglob("input.*")), SLOW)
    cluster.end_server()
    go.touch()
    eventually(lambda: len(cluster.lines(ended)) >= cap - 1, SLOW)
    cluster.start_server(env=FAST)

    cluster.run("job", "wait", job, timeout=SLOW)
    assert cluster.counts(job) == {"finished": tasks}
    each_says = "blind\n" * 4 + f"{hashlib.md5(data).hexdigest()}  -\n"
    assert cluster.output(job) == each_says * tasks
    outputs = {path.name: path.read_bytes() for path in (cluster.work / "out").iterdir()}
    assert outputs == {str(i): data[i * MIB : (i + 1) * MIB] for i in range(1, tasks + 1)}
    attempts = [(str(task), "0") for task in range(1, tasks + 1)]
    attempts += [(task_on[hostname_of(lost)], "1") for lost in (warned, unwarned)]
    assert sorted((task, number) for task, number, _ in await_attempts(0)) == sorted(attempts)

    await_no_instance(cluster, ec2)
    assert (len(ec2.instances), ec2.peak_alive) == (cap + 2, cap)
    assert statuses(cluster) == ["finished"] * (cap + 2)
    assert known(cluster)[unwarned.id]["remark"] == "EC2 took the spot instance back"
    workers = cluster.json("worker", "list", "--all")
    received = {each["allocation"]["id"]: each["files"]["input_bytes"] for each in workers}
    print(f"Inputs received: {received}; on the wire: {loopback_bytes()}")
    assert received.keys() == ec2.instances.keys()
    assert all(size <= count < size + WINDOW for count in received.values())
    # The kernel agrees. A quarter of one more copy allows for the outputs and all headers.
    assert len(workers) <= loopback_bytes() / size < len(workers) + 0.25

    # pytest keeps the directory, and instances that were killed have left their disks full.
    (cluster.work / "big").unlink()
    shutil.rmtree(cluster.base / "ec2")


def test_instances_that_are_unlisted_or_lack_an_address_are_not_replaced(cloud, ec2):
    # A worker in contact would vouch for its instance, so none boots until the end.
    may_boot = threading.Event()
    ec2.on_boot = lambda instance: may_boot.wait(60)
    delays = iter(["listed_at", "addressed_at"])
    ec2.on_launch = lambda instance: setattr(instance, next(delays, "listed_at"), NEVER)
    add(cloud, route=BY_TEMPLATE)
    job = cloud.submit_script("true", "--array=1-2")
    unlisted, addressless = await_launches(ec2, 2)
    await_listings(ec2, 12)

    def in_ec2():
        shown = (known(cloud)[each.id]["instance"] for each in (unlisted, addressless))
        return [(each["state"], each["address"]) for each in shown]

    assert in_ec2() == [("unlisted", None), ("pending", None)]
    assert (len(ec2.calls_of(*LAUNCHES)), ec2.calls_of("TerminateInstances")) == (1, [])
    assert queue(cloud)["last_error"] is None

    unlisted.listed_at = addressless.addressed_at = 0
    eventually(lambda: in_ec2() == [("running", each.address) for each in ec2.alive()])
    may_boot.set()
    assert cloud.wait(job) == {"finished": 2}
    await_no_instance(cloud, ec2)
    assert len(ec2.instances) == 2


def test_an_instance_that_stays_unlisted_is_terminated_before_it_is_replaced(cloud, ec2):
    ec2.boots, ec2.unlisted_for = False, NEVER
    add(cloud, "--instance-info-timeout=1s", "--max-worker-count=1")
    cloud.submit_script("true")
    first = await_launches(ec2, 2)[0]
    assert (first.reason, ec2.peak_alive) == (BY_A_CALL, 1)
    assert known(cloud)[first.id]["remark"] == "EC2 did not list it for 1s"


@pytest.mark.parametrize("route", [BY_IMAGE, BY_TEMPLATE], ids=["image", "template"])
def test_a_lost_reply_and_a_crash_give_no_second_instance(cloud, ec2, route):
    ec2.lose_reply(times=NEVER)
    ec2.unlisted_for = NEVER
    add(cloud, route=route)
    job = cloud.submit_script("true")
    (instance,) = await_launches(ec2, 1)
    eventually(lambda: "has had no clear answer" in queue(cloud)["status"])
    assert known(cloud) == {}

    cloud.end_server()
    cloud.start_server(env=FAST)
    await_listings(ec2, 5)
    ec2.heal()
    instance.listed_at = 0
    assert cloud.wait(job) == {"finished": 1}
    assert list(known(cloud)) == list(ec2.instances) == [instance.id]
    assert len({call["ClientToken"] for call in ec2.calls_of(*LAUNCHES)}) == 1


@pytest.mark.parametrize("source", [BY_IMAGE[0], *BY_TEMPLATE], ids=["image", "template"])
def test_a_lack_of_capacity_fails_over_to_other_types_and_subnets(cloud, ec2, source):
    (best, other, _), (near, far, _) = TYPES, SUBNETS
    assert ec2.capacity_error.status == 500
    ec2.boots = False
    ec2.capacity = {best: 0, (other, near): 1, (other, far): 1}
    add(cloud, f"--instance-type={best},{other}", f"--subnet={near},{far}", route=[source])
    cloud.submit_script("true", "--array=1-3")
    eventually(lambda: "EC2 has no capacity for any" in queue(cloud)["status"])
    shown = [each["instance"] for each in known(cloud).values()]
    assert sorted((each["type"], each["subnet"]) for each in shown) == [(other, near), (other, far)]
    assert "InsufficientInstanceCapacity" in queue(cloud)["last_error"]
    # The status 500 was not taken for a lost reply, which would be asked for again.
    tokens = [call["ClientToken"] for call in ec2.calls_of(*LAUNCHES)]
    assert len(tokens) == len(set(tokens))

    ec2.capacity = {}
    cloud.run("alloc", "resume", 1)
    third = await_launches(ec2, 3)[2]
    assert (third.type, third.subnet) == (best, near)


def test_a_fleet_that_is_refused_with_status_500_is_not_repeated(cloud, ec2):
    ec2.boots = False
    ec2.fail("CreateFleet", "InsufficientInstanceCapacity", 500)
    add(cloud, route=BY_TEMPLATE)
    cloud.submit_script("true")
    eventually(lambda: "InsufficientInstanceCapacity" in (queue(cloud)["last_error"] or ""))
    cloud.run("alloc", "resume", 1)
    await_launches(ec2, 1)
    refused, granted = ec2.calls_of("CreateFleet")
    assert refused["ClientToken"] != granted["ClientToken"]


def test_a_broken_image_protects_the_queue_until_it_is_resumed(cluster, ec2):
    ec2.add_version(TEMPLATE, ImageId=BROKEN_IMAGE)
    cluster.start_server(env=FAST | {"TOWLINE_AUTOALLOC_BOOT_TIMEOUT_MS": "300"})
    add(cluster, "--max-worker-count=4", route=[f"--launch-template={TEMPLATE}:$Latest"])
    job = cluster.submit_script("true", "--array=1-4")
    eventually(lambda: queue(cluster)["is_protected"])
    await_no_instance(cluster, ec2)
    assert statuses(cluster) == ["failed"] * 10

    cluster.end_server()
    ec2.add_version(TEMPLATE)
    cluster.start_server(env=FAST)
    await_listings(ec2, 7)
    after = queue(cluster)
    assert after["is_protected"]
    assert "it is protected: 10 instances in a row never came up" in after["status"]
    assert "did not come up within" in after["last_error"]
    assert len(ec2.instances) == 10

    cluster.run("alloc", "resume", 1)
    assert not queue(cluster)["is_protected"]
    assert cluster.wait(job) == {"finished": 4}


def test_a_scheduled_event_drains_an_instance_and_a_completed_one_does_not(cloud, ec2):
    add(cloud, "--shared-disk", "--idle-timeout=10m")
    job = cloud.submit_script("until [ -e go ]; do sleep 0.05; done", "--array=1-2")
    eventually(lambda: cloud.counts(job) == {"running": 2})
    sound, doomed = ec2.alive()
    sound.events = [("system-reboot", "[Completed] Scheduled reboot")]
    doomed.events = [("instance-retirement", "The instance is running on degraded hardware")]
    why = eventually(lambda: known(cloud)[doomed.id]["instance"]["draining_because"])
    assert why == "EC2 has scheduled instance-retirement"
    assert cloud.counts(job) == {"running": 2}

    (cloud.work / "go").touch()
    assert cloud.wait(job) == {"finished": 2}
    eventually(lambda: not doomed.is_alive)
    assert ec2.alive() == [sound]
    assert known(cloud)[sound.id]["instance"]["draining_because"] is None


def test_an_instance_that_somebody_stops_is_terminated_and_replaced(cloud, ec2):
    add(cloud, "--max-worker-count=1")
    job = cloud.submit_script("[ $HQ_INSTANCE_ID = 1 ] || sleep 600", "--crash-limit=1")
    eventually(lambda: cloud.counts(job) == {"running": 1})
    (stopped,) = ec2.alive()
    ec2.take(stopped, BY_A_CALL, "stopped")
    assert cloud.wait(job) == {"finished": 1}
    assert (stopped.state, ec2.peak_alive) == ("terminated", 1)


def test_an_orphan_is_terminated_and_a_strangers_instance_is_not(cluster, ec2):
    cluster.start_server(env=FAST | {"TOWLINE_AUTOALLOC_REFRESH_INTERVAL_MS": "200"})
    add(cluster)
    owner = queue(cluster)["ec2"]["owner_tag"]
    strangers = [ec2.add_foreign(), ec2.add_foreign({"towline:owner": f"{owner}0"})]
    orphan = ec2.add_foreign({"towline:owner": owner})
    eventually(lambda: not orphan.is_alive)
    assert known(cluster)[orphan.id]["remark"] == "it was an orphan"

    cluster.run("server", "stop")
    assert all(each.is_alive for each in strangers)
    named = {id for call in ec2.calls_of("TerminateInstances") for id in call["InstanceIds"]}
    assert named == {orphan.id}


@pytest.mark.parametrize("command", ["server stop", "alloc remove 1 --force"])
def test_no_instance_is_left_behind(cloud, ec2, command):
    add(cloud)
    cloud.submit_script("sleep 600")
    eventually(lambda: statuses(cloud) == ["running"])
    # These two cannot end themselves, and no list shows the second.
    ec2.boots = False
    cloud.submit_script("true")
    await_launches(ec2, 2)
    ec2.unlisted_for = NEVER
    cloud.submit_script("true")
    _, *mute = await_launches(ec2, 3)
    eventually(lambda: len(known(cloud)) == 3)
    assert "--force" in cloud.run("alloc", "remove", 1, status=1).stderr

    assert "could not be canceled" not in cloud.run(*command.split()).stderr
    if command != "server stop":
        eventually(lambda: not ec2.alive())
    assert (ec2.alive(), len(ec2.instances)) == ([], 3)
    assert [each.reason for each in mute] == [BY_A_CALL] * 2


def test_info_shows_instances_and_their_hours(cloud, ec2):
    began = time.time()
    add(cloud, "--spot", f"--subnet={SUBNETS[0]}")
    job = cloud.submit_script("sleep 600", "--array=1-2")
    eventually(lambda: cloud.counts(job) == {"running": 2})
    eventually(lambda: {each["instance"]["state"] for each in known(cloud).values()} == {"running"})
    both_run_at = time.time()

    machine = {"state": "running", "type": TYPES[0], "subnet": SUBNETS[0], "draining_because": None}
    assert {id: each["instance"] for id, each in known(cloud).items()} == {
        each.id: machine | {"address": each.address} for each in ec2.alive()
    }
    table = cloud.run("alloc", "info", 1).stdout
    heading, *rows = (row[:5] for row in parse_list(table))
    assert heading == ["ID", "State", "In EC2", "Type", "Address"]
    assert sorted(rows) == sorted(
        [each.id, "RUNNING", "running", TYPES[0], each.address] for each in ec2.alive()
    )
    assert re.search(r"It has 2 instances now, and has used 0\.\d\d instance-hours", table)
    shown = queue(cloud)
    assert (shown["manager"], shown["instances"]) == ("EC2", 2)
    assert shown["ec2"] == {
        "region": ec2.region,
        "image": IMAGE,
        "launch_template": None,
        "instance_types": [TYPES[0]],
        "subnets": [SUBNETS[0]],
        "spot": True,
        "owner_tag": ec2.alive()[0].tags["towline:owner"],
    }

    canceled_at = time.time()
    cloud.run("job", "cancel", job)
    await_no_instance(cloud, ec2)
    hours = queue(cloud)["instance_hours"]
    assert 2 * (canceled_at - both_run_at) < hours * 3600 < 2 * (time.time() - began)
    assert "It has 0 instances now" in cloud.run("alloc", "info", 1).stdout
    cloud.run("journal", "flush")
    cloud.end_server()
    cloud.start_server(env=FAST)
    assert queue(cloud)["instance_hours"] == hours
