"""Checks puts, gets, accumulates, atomics and locks, on two kinds of window."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
COUNT = 50_000


def puts_and_gets(window, memory):
    for step in range(size):
        target, source = (rank + step) % size, (rank - step) % size
        sent = np.arange(COUNT) + rank + step
        window.Fence()
        window.Put(sent, target)
        window.Fence()
        assert np.array_equal(memory, np.arange(COUNT) + source + step)
        got = np.zeros_like(sent)
        window.Get(got, target)
        window.Fence(MPI.MODE_NOSUCCEED)
        assert np.array_equal(got, sent)


def with_neighbours(window, memory):
    after, before = (rank + 1) % size, (rank - 1) % size
    sent = np.full(COUNT, rank)
    window.Post(world.group.Incl([before]))
    window.Start(world.group.Incl([after]))
    window.Put(sent, after)
    window.Complete()
    window.Wait()
    assert (memory == before).all()


def accumulates(window, memory):
    memory[:] = 0
    window.Fence()
    for target in range(size):
        window.Accumulate(np.arange(COUNT), target)
    window.Fence(MPI.MODE_NOSUCCEED)
    assert np.array_equal(memory, np.arange(COUNT) * size)


def atomics(window, memory, kind):
    def fetch(operation, operand):
        old = np.zeros(1, kind)
        window.Fetch_and_op(np.array([operand], kind), old, 0, op=operation)
        window.Flush(0)
        return int(old[0])

    def swap(expected, new):
        old = np.zeros(1, kind)
        window.Compare_and_swap(np.array([new], kind), np.array([expected], kind), old, 0)
        window.Flush(0)
        return int(old[0])

    memory[:] = 0
    world.Barrier()
    window.Lock_all()
    tickets = world.allreduce([fetch(MPI.SUM, 1) for _ in range(20)])
    assert sorted(tickets) == list(range(20 * size))
    assert world.allreduce(swap(20 * size, 0) == 20 * size) == 1
    for operation, operand, result in (MPI.MAX, rank + 5, size + 4), (MPI.MIN, rank, 0):
        window.Accumulate(np.array([operand], kind), 0, op=operation)
        window.Flush(0)
        world.Barrier()
        assert fetch(MPI.NO_OP, 0) == result
        world.Barrier()
    if rank == size - 1:
        least, most = np.iinfo(kind).min, np.iinfo(kind).max
        value = 0
        for operation, operand, result in [
            (MPI.BOR, 12, 12),
            (MPI.BAND, 6, 4),
            (MPI.BXOR, 5, 1),
            (MPI.MAX, most, most),
            (MPI.MIN, 7, 7),
            (MPI.LAND, 2, 1),
            (MPI.LXOR, 2, 0),
            (MPI.LOR, 2, 1),
            (MPI.MIN, least, least),
            (MPI.REPLACE, 9, 9),
            (MPI.NO_OP, 0, 9),
        ]:
            assert fetch(operation, operand) == value, (kind, operand, value)
            value = result
    window.Unlock_all()
    world.Barrier()


def locks(window, memory):
    memory[:] = 0
    world.Barrier()
    counter = np.zeros(1, np.int64)
    for _ in range(10):
        window.Lock(size - 1)
        window.Get(counter, size - 1)
        window.Flush(size - 1)
        counter += 1
        window.Put(counter, size - 1)
        window.Unlock(size - 1)
    world.Barrier()
    assert world.bcast(memory[0], size - 1) == 10 * size


for window in (
    MPI.Win.Allocate(8 * COUNT, 8, comm=world),
    MPI.Win.Create(np.zeros(COUNT, np.int64), 8, comm=world),
):
    memory = np.frombuffer(window.tomemory(), np.int64)
    puts_and_gets(window, memory)
    with_neighbours(window, memory)
    accumulates(window, memory)
    for kind in np.int32, np.uint32, np.int64:
        atomics(window, memory, kind)
    locks(window, memory)
    window.Free()
