"""An executor's open job, with the two threads that serve it.

One sends whatever calls have gathered while the last batch was being stored. The other follows the
job's output, which brings values and exceptions. A call that ends without either shows only in the
job's counts, and the sender then asks which it was.
"""

import atexit
import contextlib
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from .. import _native
from .._program import AnyPath, connect, readable
from .._will import Will
from .calls import BrokenExecutor, Call, CallFailed
from .options import Options
from .packing import RAISED, Package, Packer, is_whole

BATCH_CALLS = 10_000
LAST_RESULTS_TIMEOUT = 2
GIVING_UP_TIMEOUT = 5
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


class Session:
    def __init__(self, server_dir: Path, name: str, cwd: Path, max_running: int) -> None:
        self._cwd = cwd
        self._orders = connect(server_dir, may_start_server=True)
        self._answers = connect(server_dir)
        self.job, _ = self._orders.open_job(name, max_running)
        self._packer = Packer(cwd)
        last_rites = 'towline job cancel "$1"; towline job close "$1"; rm -rf "$2"'
        self._will = Will(server_dir, last_rites, str(self.job), self._packer.folder)
        self._kinds: dict[str, Kind] = {}
        self._pid = os.getpid()

        self._lock = threading.RLock()
        self._unfinished: set[Call] = set()
        self._is_closed = False
        self._broken_by: str | None = None
        self._sent: dict[int, Ready] = {}  # By task id, in order.
        # For the sender: calls to send or to cancel, and other things to do.
        self._inbox: SimpleQueue[Ready | Call | Callable[[], None]] = SimpleQueue()
        self._next_id = 0
        self._unsuccessful = 0
        self._inquire_at: float | None = None
        self._rested_at = 0.0
        self._obstacle = (b"", 0.0)
        self._warned: set[bytes] = set()

        # Not Thread.join(), which takes a thread for ended once Ctrl-C has interrupted it.
        self._has_sent_all, self._has_followed_all = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=self._guard, args=args, name="towline", daemon=True)
            for args in ((self._follow, self._has_followed_all), (self._send, self._has_sent_all))
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self._on_exit)

    def kind_for(self, options: Options, python: AnyPath) -> Kind:
        key = repr(options)
        if key not in self._kinds:
            task = options.make_task(python)
            self._orders.prepare_calls(task, os.fsencode(self._cwd))
            self._kinds[key] = Kind(task, options.retries > 0)
        return self._kinds[key]

    def submit(
        self, kind: Kind, fn: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Future[Any]:
        if os.getpid() != self._pid:
            raise RuntimeError("a forked child cannot use its parent's executor; make another")
        call = Call(self._on_cancel)
        with self._lock:
            if self._broken_by:
                raise BrokenExecutor(self._broken_by)
            if self._is_closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._unfinished.add(call)
        call.add_done_callback(self._on_done)
        awaited = [arg for arg in (*args, *kwargs.values()) if isinstance(arg, Future)]
        if awaited:
            self._await(call, awaited, lambda: self._pack_values(call, kind, fn, args, kwargs))
        else:
            self._pack(call, kind, fn, args, kwargs)
        return call

    def close(self) -> None:
        self._is_closed = True
        self._inbox.put(_nothing)

    def cancel_all(self) -> None:
        with self._lock:
            calls = list(self._unfinished)
        for call in calls:
            call.cancel()

    def join(self) -> None:
        if threading.current_thread() in self._threads:  # In a callback.
            return
        try:
            self._has_sent_all.wait()
            self._has_followed_all.wait()
        except KeyboardInterrupt:
            self.give_up()
            raise
        atexit.unregister(self._on_exit)

    def give_up(self) -> None:
        """After Ctrl-C, which must not wait for a server that is away."""
        self.close()
        self.cancel_all()
        try:
            self._has_followed_all.wait(GIVING_UP_TIMEOUT)
        finally:
            self._orders.abandon()
            self._answers.abandon()
        self.join()

    def _on_exit(self) -> None:
        if os.getpid() != self._pid:
            return
        self.close()
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self.give_up()
        self.join()

    def _await(self, call: Call, awaited: list[Future[Any]], then: Callable[[], None]) -> None:
        """Through the inbox, so that the end of a long chain does not recurse."""
        while awaited and awaited[-1].done():
            future = awaited.pop()
            if future.cancelled():
                call.cancel()
            elif error := future.exception():
                call.fail(error)
        if call.done():
            return
        if not awaited:
            return then()
        awaited[-1].add_done_callback(
            lambda _: self._inbox.put(lambda: self._await(call, awaited, then))
        )

    def _pack_values(
        self,
        call: Call,
        kind: Kind,
        fn: object,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        def value_of(arg: Any) -> Any:
            return arg.result() if isinstance(arg, Future) else arg

        values = {name: value_of(arg) for name, arg in kwargs.items()}
        self._pack(call, kind, fn, [value_of(arg) for arg in args], values)

    def _pack(
        self,
        call: Call,
        kind: Kind,
        fn: object,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        try:
            package = self._packer.pack(fn, args, kwargs)
        except BaseException as error:
            call.fail(error)
            if not isinstance(error, Exception):
                raise
        else:
            self._inbox.put(Ready(call, kind, package))

    def _on_cancel(self, call: Call) -> None:
        self._inbox.put(call)

    def _on_done(self, call: Any) -> None:
        with self._lock:
            self._unfinished.discard(call)
        if self._is_closed and not self._unfinished:
            self._inbox.put(_nothing)

    def _settle(self, task: int) -> Call | None:
        """Before its future is done, since its caller may then change the arguments."""
        with self._lock:
            ready = self._sent.pop(task, None)
        if ready is None:
            return None
        self._packer.release(ready.package.held)
        return ready.call

    def _guard(self, work: Callable[[], None], done: threading.Event) -> None:
        try:
            work()
        except BaseException as error:
            self._break(f"job {self.job} cannot go on: {error}")
        finally:
            done.set()

    def _break(self, why: str) -> None:
        with self._lock:
            self._broken_by = self._broken_by or why
            calls = list(self._unfinished)
        self._answers.abandon()
        for call in calls:
            call.fail(BrokenExecutor(self._broken_by))
        self.close()

    def _send(self) -> None:
        try:
            while not self._broken_by and (not self._is_closed or self._unfinished or self._sent):
                self._serve_inbox()
                if self._inquire_at is not None and time.monotonic() >= self._inquire_at:
                    self._inquire()
            self._orders.close_job(self.job)
            # The last results are still on their way to the journal. What takes longer is a rerun
            # of a call whose worker was lost after it had answered.
            self._has_followed_all.wait(LAST_RESULTS_TIMEOUT)
        finally:
            self._packer.close()
            self._will.revoke()
            if self._broken_by or not self._has_followed_all.is_set():
                self._orders.cancel_job(self.job)
                self._orders.close_job(self.job)

    def _serve_inbox(self) -> None:
        batches: dict[tuple[Kind, bytes, tuple[str, ...]], list[Ready]] = {}
        canceled = []
        for item in self._take_inbox():
            if isinstance(item, Ready) and item.call.done():
                self._packer.release(item.package.held)
            elif isinstance(item, Ready):
                batches.setdefault(
                    (item.kind, item.package.function, item.package.files), []
                ).append(item)
            elif not isinstance(item, Call):
                item()
            elif item.task_id is not None:
                canceled.append(item.task_id)
        for batch in batches.values():
            self._send_batch(batch)
        self._orders.cancel_tasks(self.job, canceled)
        for task in canceled:
            self._settle(task)

    def _take_inbox(self) -> list[Ready | Call | Callable[[], None]]:
        patience = self._inquire_at and max(0, self._inquire_at - time.monotonic())
        try:
            first = self._inbox.get(timeout=patience)
        except Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(min(self._inbox.qsize(), BATCH_CALLS)))]

    def _send_batch(self, batch: list[Ready]) -> None:
        first_id, self._next_id = self._next_id, self._next_id + len(batch)
        with self._lock:
            for task, ready in zip(itertools.count(first_id), batch):
                ready.call.task_id = task
                self._sent[task] = ready
        _, kind, package = batch[0]
        entries = b"".join(ready.package.entry + b"\0" for ready in batch)
        stdin = self._packer.stdin_for(package)
        _, warning = self._orders.submit_calls(
            self.job, kind.task, stdin, package.files, first_id, entries
        )
        if warning and warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", readable(warning))

    def _inquire(self) -> None:
        """It takes as long as the job is large, so the pauses grow with that."""
        began = time.monotonic()
        self._inquire_at = None
        with self._lock:
            oldest = next(iter(self._sent), None)
        lost = [] if oldest is None else self._orders.lost_calls(self.job, oldest)
        self._rested_at = began + 5 * (time.monotonic() - began)
        for task, attempt, cause, error in lost:
            if (call := self._settle(task)) is None:
                continue
            if cause == "canceled":
                call.cancel()
            elif cause == "exit_code" and call.last_exception and call.last_exception[0] == attempt:
                call.take_answer(call.last_exception[1])
            else:
                words = call.last_words and f"; it last said:\n{readable(call.last_words).rstrip()}"
                call.fail(
                    CallFailed(f"task {self.job}.{task}: {readable(error)}{words or ''}", cause)
                )

    def _plan_inquiry(self) -> None:
        self._inquire_at = max(self._rested_at, time.monotonic())

    def _follow(self) -> None:
        self._answers.follow_calls(self.job, self._on_news)
        if not self._is_closed or self._unfinished:
            self._break(
                f"job {self.job} was closed or forgotten by someone else, or its server was stopped"
            )

    def _on_news(self, printed: Texts, answers: Texts, unsuccessful: int, obstacle: bytes) -> None:
        for task, _, text in printed:
            if ready := self._sent.get(task):
                ready.call.note_printed(text)
            with contextlib.suppress(OSError, ValueError):
                print(readable(text), end="", file=sys.stderr, flush=True)
        for task, attempt, answer in answers:
            self._on_answer(task, attempt, answer)
        if unsuccessful != self._unsuccessful:
            self._unsuccessful = unsuccessful
            self._inbox.put(self._plan_inquiry)
        if obstacle != self._obstacle[0] or answers:
            self._obstacle = (obstacle, time.monotonic() + EXPLAIN_AFTER)
        elif obstacle and self._sent and time.monotonic() > self._obstacle[1]:
            self._obstacle = (obstacle, float("inf"))
            log.warning("The calls of job %d wait, because %s", self.job, readable(obstacle))

    def _on_answer(self, task: int, attempt: int, answer: bytes) -> None:
        ready = self._sent.get(task)
        if ready is None or not is_whole(answer):
            return
        if answer[0] == RAISED and ready.kind.has_retries:
            ready.call.last_exception = (attempt, answer)
        elif call := self._settle(task):
            call.take_answer(answer)


def _nothing() -> None:
    """It only wakes the sender."""
