"""A call as its caller sees it, and how it can end."""

import concurrent.futures
import contextlib
import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import Any

from .. import _native
from .packing import HEADING, RAISED

LAST_WORDS_BYTES = 2048
# The kernel may give Ctrl-C to one of our threads, and that wakes no wait in the main thread.
SIGNAL_INTERVAL = 0.2


class CallFailed(_native.TowlineError):
    """The call ended without a value or an exception. `cause` is as in `task list`'s JSON."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message, cause)
        self.cause = cause

    def __str__(self) -> str:
        return str(self.args[0])


class BrokenExecutor(concurrent.futures.BrokenExecutor, _native.TowlineError):
    """The server is gone for good, or the executor's job was ended by someone else."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call has raised."""

    def __str__(self) -> str:
        return f"\n{self.args[0].rstrip()}"


class Call(Future[Any]):
    """It never counts as running, since it can be canceled until its value is here."""

    task_id: int | None = None
    # Of an attempt that may yet be retried.
    last_exception: tuple[int, bytes] | None = None
    last_words = b""

    def __init__(self, on_cancel: Callable[["Call"], None]) -> None:
        super().__init__()
        self._on_cancel: Callable[[Call], None] | None = on_cancel

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        with self._condition:
            on_cancel, self._on_cancel = self._on_cancel, None
        if on_cancel:
            self.set_running_or_notify_cancel()  # Only this wakes wait() and as_completed().
            on_cancel(self)
        return True

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        while timeout is None or timeout > SIGNAL_INTERVAL:
            began = time.monotonic()
            with contextlib.suppress(concurrent.futures.TimeoutError):
                return super().exception(SIGNAL_INTERVAL)
            timeout = None if timeout is None else timeout - (time.monotonic() - began)
        return super().exception(timeout)

    def note_printed(self, text: bytes) -> None:
        self.last_words = (self.last_words + text)[-LAST_WORDS_BYTES:]

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):
            self.set_exception(error)

    def take_answer(self, answer: bytes) -> None:
        try:
            content = pickle.loads(memoryview(answer)[HEADING.size :])
        except Exception as error:
            return self.fail(error)
        if answer[0] == RAISED:
            return self.fail(_rebuild(*content))
        with contextlib.suppress(InvalidStateError):
            self.set_result(content)


def _rebuild(pickled: bytes, summary: str, traceback: str) -> BaseException:
    error: BaseException
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = CallFailed(f"{summary} (which cannot be sent back as it is)", "exit_code")
    error.__cause__ = RemoteTraceback(traceback)
    return error
