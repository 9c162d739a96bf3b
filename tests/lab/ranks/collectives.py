"""Checks the results of collectives, small and large, in rounds until the file `stop` exists."""

from pathlib import Path

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size


def block(turn, sender, receiver, count):
    """No two blocks, and no two places in one, are alike."""
    return np.arange(count, dtype=np.int64) * 7919 + ((turn * size + sender) * size + receiver)


def check(turn, count):
    def side_by_side(pairs):
        return np.concatenate([block(turn, *pair, count) for pair in pairs])

    got = np.zeros(count * size, dtype=np.int64)
    world.Alltoall(side_by_side((rank, other) for other in range(size)), got)
    assert np.array_equal(got, side_by_side((other, rank) for other in range(size)))

    mine = block(turn, rank, 0, count)
    everyones = side_by_side((other, 0) for other in range(size))
    world.Allgather(mine, got)
    assert np.array_equal(got, everyones)

    total = np.zeros_like(mine)
    world.Allreduce(mine, total)
    assert np.array_equal(total, everyones.reshape(size, count).sum(axis=0))

    # Data with gaps takes another path through Open MPI.
    root = turn % size
    every_other = MPI.INT64_T.Create_vector((count + 1) // 2, 1, 2).Commit()
    expected = mine.copy()
    expected[::2] = block(turn, root, 0, count)[::2]
    world.Bcast([mine, 1, every_other], root)
    assert np.array_equal(mine, expected)
    every_other.Free()


turn = 0
while not world.bcast(turn > 0 and Path("stop").exists()):
    for count in (1, 1_000, 8_190, 100_000):
        check(turn, count)
    turn += 1
    if rank == 0:
        print("round", turn, flush=True)
