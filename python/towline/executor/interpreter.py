"""The worker's side of a call. src/host/process/interpreter.hpp has the protocol."""

import base64
import contextlib
import ctypes
import io
import os
import pickle
import resource
import socket
import struct
import sys
import time
import traceback
from collections import OrderedDict
from types import FunctionType
from typing import Any

import cloudpickle

from .._bootstrap import adopt_import_path
from .packing import HEADING, RAISED, RETURNED

MESSAGE_BYTES = 128 * 1024
SUMMARY_BYTES = 500
# Beyond this many bytes of pickles, or values, only what the current call needs is kept.
CACHE_BYTES = 256 * 1024 * 1024
CACHE_VALUES = 64
LIBC = ctypes.CDLL(None)
ANSWER = struct.Struct("<IIf")


class Values:
    """The functions and large arguments of recent calls, unpickled."""

    def __init__(self) -> None:
        self._recent: OrderedDict[object, tuple[Any, int]] = OrderedDict()
        self._in_use = 0

    def function(self, stdin: bytes) -> Any:
        self._in_use = 0
        if stdin in self._recent:
            return self._use(stdin)
        file = io.BytesIO(stdin)
        adopt_import_path(pickle.load(file))
        part = pickle.load(file)
        fn = self.argument(part)
        # A function's globals last, as in any pool. A closure or an object is a value of its call.
        if type(part) is bytes and isinstance(fn, FunctionType) and not fn.__closure__:
            self._recent[stdin] = fn, 0
        return fn

    def argument(self, part: Any) -> Any:
        if type(part) is not tuple:
            return pickle.loads(part) if type(part) is bytes else part
        if part not in self._recent:
            with open(part[0], "rb") as file:
                self._recent[part] = pickle.load(file), file.tell()
        return self._use(part)

    def trim(self) -> None:
        while len(self._recent) > self._in_use and (
            len(self._recent) > CACHE_VALUES
            or sum(size for _, size in self._recent.values()) > CACHE_BYTES
        ):
            self._recent.popitem(last=False)

    def _use(self, key: object) -> Any:
        self._recent.move_to_end(key)
        self._in_use += 1
        return self._recent[key][0]


def enter(directory: bytes) -> None:
    try:
        os.chdir(directory)
    except FileNotFoundError:  # Without a shared disk, each call has a new one.
        os.makedirs(directory)
        os.chdir(directory)


def flush_output() -> None:
    """Also mends the streams of a call that has closed them."""
    for fd, name in ((1, "stdout"), (2, "stderr")):
        try:
            getattr(sys, name).flush()
        except (AttributeError, OSError, ValueError):
            setattr(sys, name, open(fd, "w", buffering=1, closefd=False))  # noqa: SIM115
    LIBC.fflush(None)


def summary_of(error: BaseException) -> str:
    """A SyntaxError's place comes before its type and message, indented, and notes come after."""
    parts = traceback.format_exception_only(error)
    return next((part for part in parts if part[:1] != " "), parts[-1]).strip()[:SUMMARY_BYTES]


def answer(values: Values, message: bytes, stdin: int) -> tuple[int, bytes, str]:
    """Whether the call has returned or raised, the pickle of that, and the error in a line."""
    try:
        cwd, _, entry = message.partition(b"\0")
        enter(cwd)
        fn = values.function(os.pread(stdin, os.fstat(stdin).st_size, 0))
        arguments = pickle.loads(base64.b64decode(entry))
        args, kwargs = arguments if type(arguments) is list else values.argument(arguments)
        args = [values.argument(part) for part in args]
        kwargs = {name: values.argument(part) for name, part in kwargs.items()}
        values.trim()
        value = fn(*args, **kwargs)
        is_plain = value is None or type(value) in (bool, int, float, str, bytes)
        return RETURNED, (pickle.dumps if is_plain else cloudpickle.dumps)(value), ""
    except KeyboardInterrupt:  # That is how a call is stopped.
        raise
    except BaseException as error:
        summary = summary_of(error)
        frames = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(error)
        return RAISED, pickle.dumps((pickled, summary, text)), summary


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def serve() -> None:
    shepherd = socket.socket(fileno=os.dup(0))
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    values = Values()
    pid = os.getpid()
    try:
        while True:
            message, fds, _, _ = socket.recv_fds(shepherd, MESSAGE_BYTES, 3)
            if not message:
                return
            out, err, stdin = fds
            os.set_inheritable(out, False)
            os.dup2(err, 1)  # The task's stdout is for the answer alone.
            os.dup2(err, 2)
            began = time.process_time()
            kind, pickled, summary = answer(values, message, stdin)
            flush_output()
            if os.getpid() != pid:  # The call has forked, and its child has come back too.
                os._exit(kind)
            write_all(out, HEADING.pack(kind, len(pickled)) + pickled)
            os.dup2(nowhere, 1)
            os.dup2(nowhere, 2)
            for fd in fds:
                os.close(fd)
            peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            report = ANSWER.pack(kind, peak_kib, time.process_time() - began)
            shepherd.send(report + summary.encode(errors="replace"))
    except KeyboardInterrupt:
        sys.exit(130)
