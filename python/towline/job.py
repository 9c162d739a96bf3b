"""A graph of tasks, built here and submitted as a whole."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._program import AnyPath
from .output import DEFAULT_STDERR, DEFAULT_STDOUT, Stdio, as_definition
from .task.function import PythonFunction
from .task.program import ExternalProgram
from .task.task import Requests, Task
from .validation import ValidationException, check_whole, validate_args


class Job:
    """Its other tasks are aborted once more than `max_fails` have failed. None is no limit."""

    def __init__(
        self,
        default_workdir: AnyPath | None = None,
        max_fails: int | None = 1,
        default_env: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        self.default_workdir = None if default_workdir is None else os.path.abspath(default_workdir)
        self.max_fails = None if max_fails is None else check_whole("max_fails", max_fails)
        self.default_env = dict(default_env or {})
        self.name = name
        self.tasks: list[Task] = []

    def task_by_id(self, id: int) -> Task | None:
        return self.tasks[id] if 0 <= id < len(self.tasks) else None

    def program(
        self,
        args: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        stdout: Stdio = DEFAULT_STDOUT,
        stderr: Stdio = DEFAULT_STDERR,
        stdin: str | bytes | None = None,
        deps: Iterable[Task] = (),
        name: str | None = None,
        task_dir: bool = False,
        priority: int = 0,
        resources: Requests = None,
        crash_limit: int | str | None = None,
    ) -> ExternalProgram:
        """Adds a task that runs a program."""
        if not isinstance(stdin, str | bytes | None):
            raise ValidationException(f"stdin is {stdin!r}; it must be a string, bytes or None")
        task = ExternalProgram(
            args=validate_args(args),
            stdin=stdin.encode() if isinstance(stdin, str) else stdin or b"",
            task_dir=task_dir,
            name=name,
            priority=priority,
            resources=resources,
            crash_limit=crash_limit,
            **self._setting(env, cwd, stdout, stderr, deps),
        )
        self.tasks.append(task)
        return task

    def function(
        self,
        fn: Callable[..., object],
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        stdout: Stdio = DEFAULT_STDOUT,
        stderr: Stdio = DEFAULT_STDERR,
        deps: Iterable[Task] = (),
        name: str | None = None,
        priority: int = 0,
        resources: Requests = None,
        crash_limit: int | str | None = None,
    ) -> PythonFunction:
        """Adds a task that calls a function. To get values back, use an Executor."""
        if not callable(fn):
            raise ValidationException(
                f"{fn!r} cannot be called; pass a function, and its args apart"
            )
        task = PythonFunction(
            fn=fn,
            args=args,
            kwargs=kwargs or {},
            name=name or f"{getattr(fn, '__name__', type(fn).__name__)}/{len(self.tasks)}",
            priority=priority,
            resources=resources,
            crash_limit=crash_limit,
            **self._setting(env, cwd, stdout, stderr, deps),
        )
        self.tasks.append(task)
        return task

    def _setting(
        self,
        env: Mapping[str, str] | None,
        cwd: AnyPath | None,
        stdout: Stdio,
        stderr: Stdio,
        deps: Iterable[Task],
    ) -> dict[str, Any]:
        dependencies = tuple(deps)
        for dep in dependencies:
            if not isinstance(dep, Task) or self.task_by_id(dep.task_id) is not dep:
                raise ValidationException(
                    f"{dep!r} is not a task of this job, so none can depend on it"
                )
        return {
            "task_id": len(self.tasks),
            "dependencies": dependencies,
            "env": {**self.default_env, **(env or {})},
            "cwd": self.default_workdir if cwd is None else cwd,
            "stdout": as_definition(stdout, "stdout"),
            "stderr": as_definition(stderr, "stderr"),
        }


@dataclass(frozen=True)
class SubmittedJob:
    job: Job
    id: int
