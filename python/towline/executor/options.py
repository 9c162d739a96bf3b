"""What a call asks for, and what is done when it fails."""

import dataclasses
import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from .. import _native
from .._bootstrap import bootstrap
from .._program import AnyPath
from ..ffi.protocol import Amount, ResourceRequest

Seconds = float | timedelta


def _as_timedelta(time: Seconds) -> timedelta:
    return time if isinstance(time, timedelta) else timedelta(seconds=time)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Each is like the flag of `towline submit` with that name. A number for `mem` is bytes."""

    cpus: Amount = 1
    gpus: int = 0
    resources: Mapping[str, Amount] | None = None
    mem: int | str | None = None
    time_limit: Seconds | None = None
    time_request: Seconds | None = None
    priority: int = 0
    retries: int = 0
    retry_delay: Seconds | None = None
    retry_mem_factor: float | None = None
    crash_limit: int | str | None = None

    def replace(self, changes: Mapping[str, Any]) -> "Options":
        return dataclasses.replace(self, **changes)

    def make_task(self, python: AnyPath) -> _native.Task:
        request = ResourceRequest(
            cpus=self.cpus, resources=self.resources, min_time=_as_timedelta(self.time_request or 0)
        )
        delay = _as_timedelta(self.retry_delay or 0) // timedelta(milliseconds=1)
        policy = {
            "retries": self.retries,
            "retry_delay": delay and f"{delay}ms",
            "mem": f"{self.mem // 1024}KiB" if isinstance(self.mem, int) else self.mem,
            "retry_mem_factor": self.retry_mem_factor,
        }
        command = [python, "-c", bootstrap("towline.executor.interpreter", "serve")]
        task = _native.make_task(
            [os.fsencode(word) for word in command],
            [request._to_native()],
            self.priority,
            _as_timedelta(self.time_limit or 0).total_seconds(),
            self.gpus,
            {key: str(value) for key, value in policy.items() if value},
        )
        if self.crash_limit is not None:
            task.set_crash_limit(str(self.crash_limit))
        return task
