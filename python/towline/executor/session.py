"""An executor's open job, with the two threads that serve it.

One sends whatever calls have gathered while the last batch was being stored. The other follows the
job's output.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from .._program import AnyPath, connect
from .._will import Will
from .calls import SIGNAL_INTERVAL, BrokenExecutor, Call
from .dispatch import Dispatch, Kind, Ready
from .options import Options
from .packing import Packer

BATCH_CALLS = 10_000
LAST_RESULTS_TIMEOUT = 2
GIVING_UP_TIMEOUT = 5


class Session:
    def __init__(self, server_dir: Path, name: str, cwd: Path, max_running: int) -> None:
        self._cwd = cwd
        self._orders = connect(server_dir, may_start_server=True)
        self._answers = connect(server_dir)
        self.job, _ = self._orders.open_job(name, max_running)
        self._orders.be_patient()
        self._packer = Packer(cwd)
        last_rites = 'towline job cancel "$1"; towline job close "$1"; rm -rf "$2"'
        self._will = Will(server_dir, last_rites, str(self.job), self._packer.folder)
        self._kinds: dict[str, Kind] = {}
        self._pid = os.getpid()

        self._lock = threading.RLock()
        self._unfinished: set[Call] = set()
        self._is_closed = False
        self._broken_by: str | None = None
        # For the sender: calls to send or to cancel, and other things to do.
        self._inbox: SimpleQueue[Ready | Call | Callable[[], None]] = SimpleQueue()
        self._dispatch = Dispatch(self._orders, self.job, self._packer, self._wake_sender)

        # Not Thread.join(), which takes a thread for ended once Ctrl-C has interrupted it.
        self._has_sent_all, self._has_followed_all = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=self._guard, args=args, name="towline", daemon=True)
            for args in ((self._follow, self._has_followed_all), (self._send, self._has_sent_all))
        ]
        atexit.register(self._on_exit)
        for thread in self._threads:
            thread.start()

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
        call = Call(on_cancel=self._inbox.put)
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
        self._wake_sender()

    def cancel_all(self) -> None:
        with self._lock:
            calls = list(self._unfinished)
        for call in calls:
            call.cancel()

    def join(self) -> None:
        if threading.current_thread() in self._threads:  # In a callback.
            return
        try:
            for end in (self._has_sent_all, self._has_followed_all):
                while not end.wait(SIGNAL_INTERVAL):
                    pass
        except KeyboardInterrupt:
            self.give_up()
            raise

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

    def _on_done(self, call: Any) -> None:
        with self._lock:
            self._unfinished.discard(call)
        if self._is_over():
            self._wake_sender()

    def _wake_sender(self) -> None:
        self._inbox.put(lambda: None)

    def _guard(self, work: Callable[[], None], done: threading.Event) -> None:
        try:
            work()
        except BaseException as error:
            self._break(f"job {self.job} cannot go on: {error}")
        finally:
            done.set()
            if self._has_sent_all.is_set() and self._has_followed_all.is_set():
                atexit.unregister(self._on_exit)  # Or else it would keep our connections open.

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
            while not self._broken_by and not (self._is_over() and self._dispatch.is_idle()):
                self._serve_inbox()
                if self._dispatch.seconds_to_inquiry() == 0:
                    self._dispatch.inquire()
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
        try:
            items = [self._inbox.get(timeout=self._dispatch.seconds_to_inquiry())]
        except Empty:
            return
        items += (self._inbox.get() for _ in range(min(self._inbox.qsize(), BATCH_CALLS)))
        ready, canceled = [], []
        for item in items:
            if isinstance(item, Call):
                canceled.append(item)
            elif not isinstance(item, Ready):
                item()
            elif item.call.done():
                self._packer.release(item.package.held)
            else:
                ready.append(item)
        self._dispatch.send(ready)
        self._dispatch.cancel(canceled)

    def _follow(self) -> None:
        self._answers.follow_calls(self.job, self._dispatch.on_news)
        if not self._is_over():
            self._break(f"job {self.job} was closed by someone else, or its server was stopped")

    def _is_over(self) -> bool:
        return self._is_closed and not self._unfinished
