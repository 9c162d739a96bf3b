"""Where a task's stdout and stderr go."""

import os
from dataclasses import dataclass

from ._program import AnyPath
from .validation import ValidationException

DEFAULT_STDOUT = "%{CWD}/%{TASK_ID}.stdout"
DEFAULT_STDERR = "%{CWD}/%{TASK_ID}.stderr"


@dataclass(frozen=True)
class StdioDef:
    """A file, or the usual one if `path` is None. `on_close` is "none" or "rm-if-finished"."""

    path: AnyPath | None
    on_close: str = "none"

    def __post_init__(self) -> None:
        if self.on_close not in ("none", "rm-if-finished"):
            raise ValidationException(
                f"on_close is {self.on_close!r}; it must be 'none' or 'rm-if-finished'"
            )

    @staticmethod
    def from_path(path: AnyPath) -> "StdioDef":
        return StdioDef(path)

    @staticmethod
    def remove_if_finished(path: AnyPath | None = None) -> "StdioDef":
        return StdioDef(path, "rm-if-finished")


Stdio = AnyPath | StdioDef | None


def as_definition(stdio: Stdio, name: str) -> StdioDef | None:
    if stdio is None or isinstance(stdio, StdioDef):
        return stdio
    if isinstance(stdio, str | os.PathLike):
        return StdioDef(stdio)
    raise ValidationException(f"{name} is {stdio!r}; it must be a path, a StdioDef or None")
