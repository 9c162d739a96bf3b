"""Finds the number below a limit that takes the most Collatz steps: collatz.py [LIMIT]"""

import sys

import towline

BLOCK = 1000


def steps(n: int) -> int:
    count = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        count += 1
    return count


def longest(numbers: range) -> int:
    return max(numbers, key=steps)


if __name__ == "__main__":
    limit = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    if limit < 2:
        sys.exit("LIMIT must be 2 or more")
    blocks = [range(start, min(start + BLOCK, limit)) for start in range(1, limit, BLOCK)]
    with towline.Executor(name="collatz", time_limit=60) as executor:
        winner = max(executor.map(longest, blocks, progress=True), key=steps)
    print(f"{winner} takes {steps(winner)} steps")
