"""A task that runs a program."""

from dataclasses import dataclass

from .. import _native
from .function import PythonEnv
from .task import Task


@dataclass(eq=False, repr=False, kw_only=True)
class ExternalProgram(Task):
    args: list[str]
    stdin: bytes
    task_dir: bool

    def _to_native(self, python_env: PythonEnv) -> _native.Task:
        task = self._with_command(self.args)
        task.set_stdin(self.stdin)
        if self.task_dir:
            task.give_directory()
        return task
