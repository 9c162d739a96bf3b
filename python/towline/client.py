"""Submits jobs to a server that is running, and waits for them."""

import logging
import os
from collections.abc import Iterable
from contextlib import closing

from . import _native
from ._program import AnyPath, connect, readable, server_dir_or_default
from ._progress import ProgressBar
from .ffi.client import FailedTaskContext
from .job import Job, SubmittedJob
from .task.function import PythonEnv
from .validation import ValidationException

FAILURES_SHOWN = 5


class FailedJobsException(Exception):
    """`failed_tasks` is by job id and then by task id."""

    def __init__(
        self, failed_tasks: dict[int, dict[int, FailedTaskContext]], job_map: dict[int, Job]
    ) -> None:
        super().__init__(failed_tasks, job_map)
        self.failed_tasks = failed_tasks
        self.job_map = job_map

    def task_label(self, job_id: int, task_id: int) -> str:
        return self.job_map[job_id].tasks[task_id].label

    def __str__(self) -> str:
        lines = []
        for job, tasks in self.failed_tasks.items():
            lines.append(
                f"{len(tasks)} failed in job {job}:" if tasks else f"job {job} was canceled"
            )
            for task, context in list(tasks.items())[:FAILURES_SHOWN]:
                lines.append(f"task {self.task_label(job, task)}: {context.error.rstrip()}")
                if context.stderr:
                    lines.append(f"  its stderr is {context.stderr}")
            if len(tasks) > FAILURES_SHOWN:
                lines.append(
                    f"and {len(tasks) - FAILURES_SHOWN} more; see `towline job stats {job}`"
                )
        return "\n".join(lines)


class Client:
    def __init__(
        self, server_dir: AnyPath | None = None, python_env: PythonEnv | None = None
    ) -> None:
        self.server_dir = server_dir_or_default(server_dir)
        self.python_env = python_env or PythonEnv()
        self._connection = connect(self.server_dir)

    def submit(self, job: Job) -> SubmittedJob:
        if not job.tasks:
            raise ValidationException("the job has no tasks; add some with program() or function()")
        graph = _native.Graph()
        for task in job.tasks:
            try:
                deps = [dep.task_id for dep in task.dependencies]
                graph.add(task._to_native(self.python_env), task.task_id, deps)
            except ValueError as error:
                raise ValidationException(f"task {task.label}: {error}") from None
        name = job.name or "PyAPI job"
        id, warning = self._connection.submit_graph(graph, name, job.max_fails, os.getcwdb())
        if warning:
            logging.getLogger("towline").warning("%s", readable(warning))
        return SubmittedJob(job, id)

    def wait_for_jobs(self, jobs: Iterable[SubmittedJob], raise_on_error: bool = True) -> bool:
        """Whether all their tasks have finished. Ctrl-C ends the wait, and not the jobs."""
        by_id = {job.id: job for job in jobs}
        # A connection of its own, so that other threads can go on submitting.
        connection = connect(self.server_dir)
        with closing(ProgressBar("tasks")) as bar:
            has_succeeded = connection.wait(list(by_id), bar.show)
        if has_succeeded or not raise_on_error:
            return has_succeeded
        raise FailedJobsException(
            {
                id: self.get_failed_tasks(job)
                for id, job in by_id.items()
                if not connection.wait([id], lambda *counts: None)
            },
            {id: job.job for id, job in by_id.items()},
        )

    def get_failed_tasks(self, job: SubmittedJob) -> dict[int, FailedTaskContext]:
        return {
            task: FailedTaskContext(readable(error), *(os.fsdecode(path) or None for path in paths))
            for task, error, *paths in self._connection.failed_tasks(job.id)
        }

    def forget(self, job: SubmittedJob | int) -> None:
        id = job.id if isinstance(job, SubmittedJob) else job
        if not self._connection.forget(id):
            raise _native.TowlineError(
                f"job {id} cannot be forgotten: it has not ended, or does not exist"
            )
