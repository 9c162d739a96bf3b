"""What programs and functions have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .. import _native
from .._program import AnyPath
from ..ffi.protocol import ResourceRequest
from ..output import DEFAULT_STDERR, DEFAULT_STDOUT, StdioDef
from ..validation import ValidationException, check_whole

if TYPE_CHECKING:
    from .function import PythonEnv

Requests = ResourceRequest | Sequence[ResourceRequest] | None


@dataclass(eq=False, repr=False, kw_only=True)
class Task(ABC):
    task_id: int
    name: str | None
    dependencies: Sequence["Task"]
    env: Mapping[str, str]
    cwd: AnyPath | None
    stdout: StdioDef | None
    stderr: StdioDef | None
    priority: int
    resources: Requests
    crash_limit: int | str | None

    @property
    def label(self) -> str:
        return str(self.task_id) if self.name is None else self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"

    @abstractmethod
    def _to_native(self, python_env: "PythonEnv") -> _native.Task: ...

    def _with_command(self, args: Sequence[str]) -> _native.Task:
        variants = self.resources or []
        if isinstance(variants, ResourceRequest):
            variants = [variants]
        if not all(isinstance(variant, ResourceRequest) for variant in variants):
            raise ValidationException("resources must be a ResourceRequest, or a list of them")
        priority = check_whole("priority", self.priority, -(2**31))
        requests = [variant._to_native() for variant in variants]
        task = _native.make_task([os.fsencode(arg) for arg in args], requests, priority)
        for name, value in self.env.items():
            if not isinstance(value, str | bytes | os.PathLike):
                raise ValidationException(f"the variable {name} is {value!r}; it must be a string")
            task.set_variable(os.fsencode(name), os.fsencode(value))
        if self.cwd is not None:
            task.set_cwd(os.fsencode(self.cwd))
        if self.crash_limit is not None:
            task.set_crash_limit(str(self.crash_limit))
        for stdio, usual in ((self.stdout, DEFAULT_STDOUT), (self.stderr, DEFAULT_STDERR)):
            task.set_output(
                is_stderr=usual == DEFAULT_STDERR,
                path=os.fsencode(stdio.path or usual) if stdio else None,
                removes_if_finished=stdio is not None and stdio.on_close == "rm-if-finished",
            )
        return task
