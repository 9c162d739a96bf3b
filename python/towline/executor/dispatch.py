"""The calls that are with the server: sending them, and learning how they have ended.

Values and exceptions come as the job's output. A call that ends without either shows only in the
job's counts, and the server is then asked which it was.
"""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import _native
from .._program import readable
from .calls import Call, CallFailed
from .packing import RAISED, Package, Packer, is_whole

BATCH_BYTES = 16 * 1024 * 1024
EXPLAIN_AFTER = 5  # Seconds for which the same thing has held the calls up.

log = logging.getLogger("towline")
Texts = list[tuple[int, int, bytes]]


class Kind(NamedTuple):
    """What calls with the same options share."""

    task: _native.Task
    has_retries: bool


class Ready(NamedTuple):
    call: Call
    kind: Kind
    package: Package


def batches_of(calls: list[Ready]) -> Iterator[list[Ready]]:
    """The calls of one submit differ only in their entries."""
    alike: dict[object, list[Ready]] = {}
    for ready in calls:
        alike.setdefault((ready.kind, ready.package.function, ready.package.files), []).append(
            ready
        )
    for group in alike.values():
        size = BATCH_BYTES // max(len(ready.package.entry) for ready in group)
        yield from (group[at : at + size] for at in range(0, len(group), size))


class Dispatch:
    """on_news() is for the thread that follows the job, and all else for the one that sends."""

    def __init__(
        self, orders: _native.Connection, job: int, packer: Packer, wake_sender: Callable[[], None]
    ) -> None:
        self._orders = orders
        self._job = job
        self._packer = packer
        self._wake_sender = wake_sender
        self._lock = threading.Lock()
        self._sent: dict[int, Ready] = {}  # By task id, in order.
        self._next_id = 0
        self._unsuccessful = 0
        self._inquired_at = 0  # That count.
        self._rested_at = 0.0
        self._obstacle = (b"", 0.0)
        self._warned: set[bytes] = set()

    def is_idle(self) -> bool:
        return not self._sent

    def send(self, calls: list[Ready]) -> None:
        for batch in batches_of(calls):
            first_id, self._next_id = self._next_id, self._next_id + len(batch)
            with self._lock:
                for task, ready in enumerate(batch, first_id):
                    ready.call.task_id = task
                    self._sent[task] = ready
            _, kind, package = batch[0]
            entries = b"".join(ready.package.entry + b"\0" for ready in batch)
            stdin = self._packer.stdin_for(package)
            _, warning = self._orders.submit_calls(
                self._job, kind.task, stdin, package.files, first_id, entries
            )
            if warning and warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", readable(warning))

    def cancel(self, calls: list[Call]) -> None:
        tasks = [call.task_id for call in calls if call.task_id is not None]
        self._orders.cancel_tasks(self._job, tasks)
        for task in tasks:
            self._settle(task)

    def seconds_to_inquiry(self) -> float | None:
        if self._inquired_at == self._unsuccessful:
            return None
        return max(0, self._rested_at - time.monotonic())

    def inquire(self) -> None:
        """It takes as long as the job is large, so the pauses grow with that."""
        began = time.monotonic()
        self._inquired_at = self._unsuccessful
        with self._lock:
            oldest = next(iter(self._sent), None)
        lost = [] if oldest is None else self._orders.lost_calls(self._job, oldest)
        self._rested_at = time.monotonic() + min(4 * (time.monotonic() - began), 10)
        for task, attempt, cause, error in lost:
            if (call := self._settle(task)) is None:
                continue
            if cause == "canceled":
                call.cancel()
            elif cause == "exit_code" and call.last_exception and call.last_exception[0] == attempt:
                call.take_answer(call.last_exception[1])
            else:
                message = f"task {self._job}.{task}: {readable(error)}"
                if call.last_words:
                    message += f"; it last said:\n{readable(call.last_words).rstrip()}"
                call.fail(CallFailed(message, cause))

    def on_news(self, printed: Texts, answers: Texts, unsuccessful: int, obstacle: bytes) -> None:
        for task, _, text in printed:
            if ready := self._sent.get(task):
                ready.call.note_printed(text)
            with contextlib.suppress(OSError, ValueError):
                print(readable(text), end="", file=sys.stderr, flush=True)
        for task, attempt, answer in answers:
            self._on_answer(task, attempt, answer)
        if unsuccessful != self._unsuccessful:
            self._unsuccessful = unsuccessful
            self._wake_sender()
        if obstacle != self._obstacle[0] or answers:
            self._obstacle = (obstacle, time.monotonic() + EXPLAIN_AFTER)
        elif obstacle and self._sent and time.monotonic() > self._obstacle[1]:
            self._obstacle = (obstacle, float("inf"))
            log.warning("The calls of job %d wait, because %s", self._job, readable(obstacle))

    def _on_answer(self, task: int, attempt: int, answer: bytes) -> None:
        ready = self._sent.get(task)
        if ready is None or not is_whole(answer):
            return
        if answer[0] == RAISED and ready.kind.has_retries:
            ready.call.last_exception = (attempt, answer)
        elif call := self._settle(task):
            call.take_answer(answer)

    def _settle(self, task: int) -> Call | None:
        """Before its future is done, since its caller may then change the arguments."""
        with self._lock:
            ready = self._sent.pop(task, None)
        if ready is None:
            return None
        self._packer.release(ready.package.held)
        return ready.call
