"""What a task asks for."""

from collections.abc import Mapping
from datetime import timedelta

from .. import _native
from ..validation import check_seconds, check_whole

Amount = int | float | str
SMALLEST_AMOUNT = 0.0001


def amount_text(amount: Amount) -> str:
    if not isinstance(amount, float):
        return str(amount)
    return f"{SMALLEST_AMOUNT if 0 < amount < SMALLEST_AMOUNT else amount:.4f}"


class ResourceRequest:
    """An amount is a number, or a string as on the command line: "all", "4 scatter", "2GiB"."""

    def __init__(
        self,
        *,
        n_nodes: int = 0,
        cpus: Amount = 1,
        resources: Mapping[str, Amount] | None = None,
        min_time: timedelta | None = None,
    ) -> None:
        self.n_nodes = n_nodes
        self.resources = {"cpus": cpus, **(resources or {})}
        self.min_time = min_time

    def __repr__(self) -> str:
        return (
            f"ResourceRequest(n_nodes={self.n_nodes}, resources={self.resources}, "
            f"min_time={self.min_time!r})"
        )

    def _to_native(self) -> _native.Request:
        amounts = {name: amount_text(amount) for name, amount in self.resources.items()}
        nodes = check_whole("n_nodes", self.n_nodes)
        return _native.make_request(amounts, nodes, check_seconds("min_time", self.min_time))
