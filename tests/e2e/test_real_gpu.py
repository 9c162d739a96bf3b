"""Leases and tasks on this machine's first NVIDIA card, which must be idle and not in MIG mode."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from lab import cuda_user
from lab.cluster import eventually, is_alive
from lab.gpus import GIB
from lab.leases import NOT_GRANTED, enqueue, states

pytestmark = pytest.mark.real_gpu

USE = f"{sys.executable} {cuda_user.__file__}"


def nvidia_smi(query):
    command = ["nvidia-smi", "--id=0", query, "--format=csv,noheader,nounits"]
    return [row.split(", ") for row in subprocess.check_output(command, text=True).splitlines()]


@pytest.fixture
def card():
    """`most` is so many GiB that two processes cannot both have them."""
    ((uuid, model, pci, total, reserved),) = nvidia_smi(
        "--query-gpu=uuid,name,pci.bus_id,memory.total,memory.reserved"
    )
    size = (int(total) - int(reserved)) / 1024
    return SimpleNamespace(uuid=uuid, model=model, pci=pci, size=size, most=size * 0.8)


@pytest.fixture
def box(served, card):
    served.worker = served.start_worker(cpus=4, env={"CUDA_VISIBLE_DEVICES": "0"})
    eventually(lambda: states(served) == ["free"])
    return served


def status(box):
    (only,) = box.json("gpu", "status")
    return only


def await_user(box, name="user"):
    """The pid of the process that has filled its memory and reported to that file."""
    return int(box.await_lines(name, 1)[0].split()[0])


def test_the_card_is_described_as_by_nvidia_smi(box, card):
    shown = status(box)
    assert (shown["uuid"], shown["model"]) == (card.uuid, card.model)
    assert card.pci.lower().endswith(shown["pci"])
    assert shown["memory_bytes"] == pytest.approx(card.size * GIB, abs=2 << 20)


@pytest.mark.parametrize(
    "asking",
    ["lease run", "run --gpus=1", "run --gpu-mem=2G", "run --resource=gpus/nvidia=0.5"],
)
def test_cuda_finds_the_card_that_was_granted(box, card, asking):
    assert box.run(*asking.split(), *USE.split(), 1).stdout.split()[1] == card.uuid


def test_a_task_without_cards_finds_none_and_inherits_nothing_of_the_driver(box):
    assert "CUDA_ERROR_NO_DEVICE" in box.run("run", *USE.split(), 1, status=1).stderr
    open_files = box.run("run", "ls", "-l", "/proc/self/fd").stdout
    assert "/dev/null" in open_files
    assert "nvidia" not in open_files


def test_a_holder_is_charged_what_it_uses_and_the_rest_can_be_filled(box, card):
    half = int(card.size / 2)
    box.spawn("lease", "run", "--gpu-mem=1G", "sh", "-c", f"{USE} {half} idle >user")
    user = await_user(box)
    ((pid, mebibytes),) = nvidia_smi("--query-compute-apps=pid,used_memory")
    assert int(pid) == user
    charge = pytest.approx(int(mebibytes) << 20, abs=64 << 20)
    eventually(lambda: status(box)["holders"][0]["used_bytes"] == charge)
    assert status(box)["holders"][0]["pids"] == [user]
    box.run("lease", "run", "--wait=0", f"--gpu-mem={half + 1}G", "true", status=NOT_GRANTED)
    box.run("lease", "run", "--wait=0", f"--gpu-mem={half - 1}G", *USE.split(), half - 2)


def test_tasks_that_each_fill_the_card_never_find_it_full(box, card):
    job = box.submit("--array=1-10", "--gpus=1", *USE.split(), card.most)
    assert box.wait(job) == {"finished": 10}


@pytest.mark.parametrize("doing", ["idle", "busy"])
def test_a_drained_task_has_left_its_memory_when_the_lease_starts(box, card, doing):
    script = f"trap '' TERM; [ $HQ_INSTANCE_ID = 1 ] || {USE} {card.most} {doing} >user"
    job = box.submit_script(script, "--gpus=1", "--grace=1s", "--crash-limit=1")
    user = await_user(box)
    query = "--query-gpu=memory.used --id=0 --format=csv,noheader,nounits"
    script = f"nvidia-smi {query}; {USE} {card.most}"
    assert int(box.run("lease", "run", "sh", "-c", script).stdout.split()[0]) < 512
    assert not is_alive(user)
    assert box.wait(job) == {"finished": 1}


def test_memory_that_is_left_behind_is_named_and_keeps_the_card(box, card):
    script = f"setsid {USE} {card.most} idle >user 2>&1 & until [ -s user ]; do sleep 0.1; done"
    box.run("lease", "run", "sh", "-c", script)
    orphan = await_user(box)
    try:
        waiter = enqueue(box, "--class=foreground", *USE.split(), card.most)
        eventually(lambda: f"process {orphan}, which lease 1 has left" in waiter.log.read_text())
    finally:
        os.kill(orphan, signal.SIGKILL)
    assert waiter.wait(60) == 0


def test_a_foreign_process_is_named_and_left_alone(box, card):
    command = [*USE.split(), str(card.most), "busy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline()
            eventually(lambda: status(box)["foreign_bytes"] > card.most * GIB)
            waiter = enqueue(box, "--class=foreground", *USE.split(), card.most)
            assert f"foreign process {other.pid}" in waiter.log.read_text()
            assert other.poll() is None
        finally:
            other.kill()
    assert waiter.wait(60) == 0


def test_a_holder_outlives_the_server_but_not_its_lease(box, card):
    holder = box.spawn("lease", "run", "sh", "-c", f"{USE} {card.most} busy >user; true")
    user = await_user(box)
    waiter = enqueue(box, *USE.split(), card.most)
    box.end_server()
    box.start_server()
    eventually(lambda: states(box) == ["held"])
    assert is_alive(user)
    holder.kill()
    assert waiter.wait(60) == 0


def test_the_task_of_a_killed_worker_finds_room_on_the_next(box, card):
    script = f"{USE} {card.most} $([ $HQ_INSTANCE_ID = 0 ] && echo busy) >>user"
    job = box.submit_script(script, "--gpus=1")
    await_user(box)
    box.worker.kill()
    box.start_worker(env={"CUDA_VISIBLE_DEVICES": "0"})
    assert box.wait(job) == {"finished": 1}
    assert len(box.lines("user")) == 2
