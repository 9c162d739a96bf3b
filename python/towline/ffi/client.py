"""What the server says about a task."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FailedTaskContext:
    """The paths have their placeholders filled in. A discarded channel has none."""

    error: str
    cwd: str | None
    stdout: str | None
    stderr: str | None
