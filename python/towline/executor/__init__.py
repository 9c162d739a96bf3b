"""A concurrent.futures.Executor whose calls run on a Towline cluster."""

import concurrent.futures
import copy
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._program import AnyPath, server_dir_or_default
from .._progress import ProgressBar
from ..validation import check_whole
from .calls import BrokenExecutor, CallFailed
from .options import Options, Settings
from .packing import Pickled
from .session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["BrokenExecutor", "CallFailed", "Executor"]

T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Its calls are the tasks of one job. If `server_dir` has no server, it starts a local one.

    `python` is the interpreter on the workers, and `cwd` is where calls run; both are as here by
    default. At most `max_workers` calls run at a time.
    `options` are those of options(), for all calls.
    """

    # Dask keeps no more calls under way than this, and otherwise goes by this machine's cores.
    _max_workers = 4096

    def __init__(
        self,
        server_dir: AnyPath | None = None,
        *,
        name: str = "python",
        max_workers: int | None = None,
        python: AnyPath = sys.executable,
        cwd: AnyPath = ".",
        **options: "Unpack[Settings]",
    ) -> None:
        if isinstance(server_dir, int):
            raise TypeError(f"the first argument is a directory; write max_workers={server_dir}")
        if not Path(cwd).is_dir():
            raise ValueError(f"cwd {cwd} is not a directory")
        max_running = 0 if max_workers is None else check_whole("max_workers", max_workers, 1)
        self._python = python
        self._options = Options().replace(options)
        self._options.make_task(python)  # A mistake in them must not leave a job open.
        directory = server_dir_or_default(server_dir)
        self._session = Session(directory, name, Path(cwd).absolute(), max_running)
        self._kind = self._session.kind_for(self._options, python)
        self._owner: Executor | None = None
        weakref.finalize(self, self._session.close).atexit = False

    @property
    def job_id(self) -> int:
        """For `towline why`, `job stats` and the like."""
        return self._session.job

    def options(self, **options: "Unpack[Settings]") -> "Executor":
        """The same executor, with other settings for the calls that are made through the result.

        They are cpus, gpus, resources, mem, time_limit, time_request, priority, retries,
        retry_delay, retry_mem_factor and crash_limit.
        """
        view = copy.copy(self)
        view._owner = self._owner or self
        view._options = self._options.replace(options)
        view._kind = self._session.kind_for(view._options, self._python)
        return view

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """An argument that is a future stands for its value, and the call waits for it."""
        return self._session.submit(self._kind, fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
        progress: bool = False,
    ) -> Iterator[T]:
        """Gives the values in order. With a `buffersize`, only so many calls are made ahead.

        `chunksize` is ignored, since calls travel in batches anyway.
        """
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be at least 1, or None")
        deadline = None if timeout is None else time.monotonic() + timeout
        function = Pickled.if_small(fn)
        calls = (
            self._session.submit(self._kind, function, args, {})
            for args in zip(*iterables, strict=False)
        )
        ahead = deque(islice(calls, buffersize))
        values = _in_order(ahead, calls, deadline)
        return _with_progress(values, ahead) if progress else values

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` stops the calls that are running, too."""
        self._session.close()
        if cancel_futures:
            self._session.cancel_all()
        if wait:
            self._session.join()

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            self._session.give_up()
        self.shutdown()


def _in_order(
    ahead: deque[Future[T]], rest: Iterator[Future[T]], deadline: float | None
) -> Iterator[T]:
    try:
        while ahead:
            value = ahead[0].result(None if deadline is None else deadline - time.monotonic())
            ahead.popleft()
            if (call := next(rest, None)) is not None:
                ahead.append(call)
            yield value
    finally:
        for call in ahead:
            call.cancel()


def _with_progress(values: Iterator[T], ahead: deque[Future[T]]) -> Iterator[T]:
    with closing(ProgressBar("calls")) as bar:
        bar.show(0, 0, len(ahead))
        for given, value in enumerate(values, 1):
            bar.show(given, 0, given + len(ahead))
            yield value
