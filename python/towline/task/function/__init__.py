"""A task that runs a function in an interpreter of its own, and drops its value."""

import logging
import os
import pickle
import shlex
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from ... import _native
from ..._bootstrap import adopt_import_path, bootstrap, import_path
from ..task import Task

ERROR_BYTES = 2048  # That the worker reads of an error file.


@dataclass(frozen=True)
class PythonEnv:
    """How workers start Python. With a `prologue`, `shell` runs that first."""

    python_bin: str = "python3"
    prologue: str | None = None
    shell: str = "bash"


@dataclass(eq=False, repr=False, kw_only=True)
class PythonFunction(Task):
    fn: Callable[..., object]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def _to_native(self, python_env: PythonEnv) -> _native.Task:
        command = [os.fspath(python_env.python_bin), "-c", bootstrap(__name__, "run")]
        if python_env.prologue:
            command = [python_env.shell, "-c", f"{python_env.prologue}\n{shlex.join(command)}"]
        task = self._with_command(command)
        call = cloudpickle.dumps((self.fn, self.args, self.kwargs))
        task.set_stdin(pickle.dumps(import_path()) + call)
        task.give_directory()
        return task


def run() -> None:
    """On the worker."""
    if level := os.environ.get("TOWLINE_PYLOG") or os.environ.get("HQ_PYLOG"):
        logging.basicConfig(level=level.upper())
    try:
        adopt_import_path(pickle.load(sys.stdin.buffer))
        fn, args, kwargs = pickle.load(sys.stdin.buffer)
        fn(*args, **kwargs)
    except Exception:
        traceback.print_exc()
        text = traceback.format_exc().encode(errors="replace")
        Path(os.environ["TOWLINE_ERROR_FILENAME"]).write_bytes(text[-ERROR_BYTES:])
        sys.exit(1)
