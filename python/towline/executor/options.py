"""What a call asks for, and what is done when it fails."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypedDict

from .. import _native
from .._bootstrap import bootstrap
from .._program import AnyPath
from ..ffi.protocol import Amount, ResourceRequest
from ..validation import check_seconds, check_whole

Seconds = float | timedelta


class Settings(TypedDict, total=False):
    """The fields of Options, as keywords that a type checker knows."""

    cpus: Amount
    gpus: int
    resources: Mapping[str, Amount] | None
    mem: float | str | None
    time_limit: Seconds | None
    time_request: Seconds | None
    priority: int
    retries: int
    retry_delay: Seconds | None
    retry_mem_factor: float | None
    crash_limit: int | str | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Each is like the flag of `towline submit` with that name. A number for `mem` is bytes."""

    cpus: Amount = 1
    gpus: int = 0
    resources: Mapping[str, Amount] | None = None
    mem: float | str | None = None
    time_limit: Seconds | None = None
    time_request: Seconds | None = None
    priority: int = 0
    retries: int = 0
    retry_delay: Seconds | None = None
    retry_mem_factor: float | None = None
    crash_limit: int | str | None = None

    def replace(self, changes: Mapping[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(self)]
        if unknown := changes.keys() - known:
            raise TypeError(f"{unknown.pop()} is no setting of a call; they are {', '.join(known)}")
        return dataclasses.replace(self, **changes)

    def make_task(self, python: AnyPath) -> _native.Task:
        try:
            return self._make_task(python)
        except ValueError as error:
            message = str(error)
            for field in dataclasses.fields(self):  # The checks are those of the flags.
                message = re.sub(rf"--{field.name.replace('_', '-')}(?![\w-])", field.name, message)
            error.args = (message,)
            raise

    def _make_task(self, python: AnyPath) -> _native.Task:
        min_time = timedelta(seconds=check_seconds("time_request", self.time_request))
        request = ResourceRequest(cpus=self.cpus, resources=self.resources, min_time=min_time)
        delay = round(check_seconds("retry_delay", self.retry_delay) * 1000)
        mem = f"{math.ceil(self.mem / 1024)}KiB" if isinstance(self.mem, int | float) else self.mem
        policy = {
            "retries": check_whole("retries", self.retries),
            "retry_delay": delay and f"{delay}ms",
            "mem": mem,
            "retry_mem_factor": self.retry_mem_factor,
        }
        command = [python, "-c", bootstrap("towline.executor.interpreter", "serve")]
        task = _native.make_task(
            [os.fsencode(word) for word in command],
            [request._to_native()],
            check_whole("priority", self.priority, -(2**31)),
            check_seconds("time_limit", self.time_limit),
            check_whole("gpus", self.gpus),
            {key: str(value) for key, value in policy.items() if value},
        )
        if self.crash_limit is not None:
            task.set_crash_limit(str(self.crash_limit))
        return task
