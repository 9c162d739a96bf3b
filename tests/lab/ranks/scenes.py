"""Short MPI programs. The first argument names one."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.02)


def wait_for_ever():
    """Each rank tells its process id, and waits for a message that never comes."""
    world.alltoall([0] * size)
    world.Barrier()
    print(rank, os.getpid(), flush=True)
    world.recv()


def compute():
    """Rank 1 stays outside MPI, while rank 0 sends it more than any buffer holds."""
    world.Barrier()
    messages = [bytes([number % 256]) * 60_000 for number in range(1_000)]
    if rank == 0:
        MPI.Request.Waitall([world.Isend(message, 1) for message in messages])
        return
    time.sleep(float(sys.argv[2]))
    got = bytearray(60_000)
    for message in messages:
        world.Recv(got, 0)
        assert got == message


def send_and_leave():
    """Rank 0's first message must get there with no further call to MPI."""
    if rank == 0:
        world.send("hello", 1)
        await_file("received")
    else:
        assert world.recv() == "hello"
        Path("received").touch()


def cross():
    """Both ranks dial before either listens, and send on through the merging of the two links."""
    other = 1 - rank
    world.send(0, other)
    Path(f"dialled{rank}").touch()
    await_file(f"dialled{other}")
    for number in range(1, 2_000):
        world.send(number, other)
        assert world.recv(source=other) == number - 1
    world.recv(source=other)
    print("crossed", flush=True)
    while not world.bcast(Path("stop").exists()):
        time.sleep(0.02)


def threads():
    def exchange(tag):
        after, before = (rank + 1) % size, (rank - 1) % size
        for turn in range(40):
            length = 10 ** (turn % 7)
            got = bytearray(length)
            world.Sendrecv(bytes([rank + tag + turn]) * length, after, tag, got, before, tag)
            assert got == bytes([before + tag + turn]) * length

    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(exchange, range(4)))


def spawn():
    """The first job starts a second on the other host, talks to it and lets it go."""
    other = MPI.Comm.Get_parent()
    if other == MPI.COMM_NULL:
        where = MPI.Info.Create()
        where["host"] = "h2"
        other = world.Spawn(sys.executable, sys.argv, 1, where)
    assert other.sendrecv(bytes(1_000_000), 0) == bytes(1_000_000)
    other.Disconnect()


def abort():
    world.alltoall([0] * size)
    if rank == size - 1:
        world.Abort(7)
    world.recv()


globals()[sys.argv[1]]()
