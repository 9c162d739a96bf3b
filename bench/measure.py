"""Measures Towline, beside a peer where there is one. docs/performance.md has the method."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import page
from calls import python_calls
from growth import tenfold
from lanes import lanes
from leases import leases
from mpi import mpi
from overhead import array_dispatch, graph_dispatch, idle, turnover, waiting_array
from packing import packing
from recovery import crowd, failover, wrong_key
from report import Row
from scale import large_cluster, large_graph, overloaded_cluster
from starting import chain, one_submit, short_sleeps, spawn_rate
from watching import watching


def all_parts(program: Path, most_rounds: int) -> dict[str, Iterator[Row]]:
    three, five, nine = (min(rounds, most_rounds) for rounds in (3, 5, 9))
    return {
        "spawn": spawn_rate(program, five),
        "sleeps": short_sleeps(program, three),
        "chain": chain(program),
        "submit": one_submit(program),
        "dispatch": array_dispatch(program, three),
        "graph-dispatch": graph_dispatch(program, three),
        "array": waiting_array(program),
        "turnover": turnover(program),
        "idle": idle(program),
        "failover": failover(program, nine),
        "key": wrong_key(program, nine),
        "crowd": crowd(program, three),
        "tenfold": tenfold(program, three),
        "leases": leases(program, nine),
        "calls": python_calls(program, three),
        "graph": large_graph(program),
        "cluster": large_cluster(program, 5),
        "overload": overloaded_cluster(program),
        "watching": watching(program, nine),
        "packing": packing(program),
        "lanes": lanes(program, nine),
        "mpi": mpi(program, nine),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", metavar="PART", help="can be repeated")
    parser.add_argument("--quick", action="store_true", help="one round, and the page is left")
    args = parser.parse_args()
    parts = all_parts(args.program, 1 if args.quick else sys.maxsize)
    if unknown := set(args.only or ()) - set(parts):
        parser.error(f"{unknown.pop()} is not one of: {', '.join(parts)}")

    print("| Part | Measure | Figure | Target |\n|---|---|---|---|")
    results: dict[str, list[Row]] = {name: [] for name in args.only or parts}
    for name, rows in results.items():
        for row in parts[name]:
            print(page.line_of("" if rows else name, row), end="", flush=True)
            rows.append(row)

    machine = page.describe_machine(args.program)
    if args.only and not page.is_about(machine):
        print("The page is left, since its other figures are another machine's.", file=sys.stderr)
    elif not args.quick:
        page.write(results, machine)
    return 0 if all(row.is_met for rows in results.values() for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
