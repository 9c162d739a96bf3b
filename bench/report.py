"""Rows of results, and the rounds that they come from."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
Figures = list[float]


@dataclass
class Row:
    measure: str
    result: str
    target: str = ""
    is_met: bool = True


def seconds_for(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def race(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each round runs every contender once, and another goes first."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        order = order[1:] + order[:1]
        for name in order:
            results[name].append(contenders[name]())
    return results


def ratios(above: Figures, below: Figures) -> Figures:
    """Within each round, since a machine's speed drifts."""
    return [one / other for one, other in zip(above, below, strict=True)]


def spread(values: Figures, form: str) -> str:
    median = f"{statistics.median(values):{form}}"
    return f"{median} ({min(values):{form}} to {max(values):{form}})" if values[1:] else median


def at_least(measure: str, values: Figures, least: float, form: str = ".2f") -> Row:
    is_met = statistics.median(values) >= least
    return Row(measure, spread(values, form), f"{least:g} or more", is_met)


def at_most(measure: str, values: Figures, most: float, form: str = ".2f") -> Row:
    is_met = statistics.median(values) <= most
    return Row(measure, spread(values, form), f"{most:g} or less", is_met)


def all_under(measure: str, values: Figures, bound: float, form: str = ".2f") -> Row:
    return Row(measure, spread(values, form), f"all under {bound:g}", max(values) < bound)


def lead(what: str, peer: str, values: Figures, least: float | None = None) -> Row:
    """How many times as fast as the peer Towline is. The chart shows these rows."""
    measure = f"{what}: speed as a ratio to {peer}"
    return at_least(measure, values, least) if least else Row(measure, spread(values, ".2f"))


def beside(what: str, unit: str, figures: dict[str, Figures], form: str) -> Iterator[Row]:
    for name, values in figures.items():
        yield Row(f"{what}, {unit}: {name}", spread(values, form))
