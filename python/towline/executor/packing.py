"""How functions, arguments and answers travel.

A function is the stdin of its tasks, and their arguments are entries. Whatever is large is a file
that they name as an input, by its checksum, so it is stored once and sent once to each worker.
A *part* stands for one value: it is a plain value itself, a pickle, or a tuple of a file's path
and a number that tells equal objects apart.
"""

import base64
import contextlib
import hashlib
import itertools
import pickle
import secrets
import shutil
import struct
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from .._bootstrap import import_path
from .._native import TowlineError

# An answer is one of these, the length of a pickle, and that pickle.
RETURNED, RAISED = 0, 1
HEADING = struct.Struct("<BQ")

INLINE_BYTES = 32 * 1024
PLAIN_TYPES = (type(None), bool, float)


def is_whole(answer: bytes) -> bool:
    """An attempt can be stopped while it answers."""
    return (
        len(answer) >= HEADING.size and HEADING.unpack_from(answer)[1] == len(answer) - HEADING.size
    )


@dataclass(slots=True)
class Packed:
    value: object  # It keeps its id from being reused.
    part: tuple[str, int]
    users: int = 0


class Pickled(NamedTuple):
    """A function that is the same for many calls."""

    data: bytes

    @staticmethod
    def if_small(fn: Callable[..., object]) -> object:
        with contextlib.suppress(Exception):  # Each call will tell.
            if len(data := cloudpickle.dumps(fn)) <= INLINE_BYTES:
                return Pickled(data)
        return fn


class Package(NamedTuple):
    function: bytes
    files: tuple[str, ...]
    entry: bytes
    held: list[Packed]


class Packer:
    """A large object is pickled once for as long as calls that were given it are under way."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._lock = threading.RLock()
        self._by_id: dict[int, Packed] = {}
        self._file_users: Counter[str] = Counter()
        self.folder = cwd / f".towline-calls-{secrets.token_hex(8)}"
        self._numbers = itertools.count()

    def pack(self, fn: object, args: Sequence[object], kwargs: Mapping[str, object]) -> Package:
        held: list[Packed] = []
        with self._lock:
            try:
                function = fn.data if type(fn) is Pickled else self._hold(fn, held)
                arguments: Any = [
                    [self._part_for(arg, held) for arg in args],
                    {name: self._part_for(arg, held) for name, arg in kwargs.items()},
                ]
                entry = pickle.dumps(arguments)
                if len(entry) > 2 * INLINE_BYTES:
                    entry = pickle.dumps(self._hold(arguments, held))
            except BaseException:
                self.release(held)
                raise
        files = tuple(sorted({each.part[0] for each in held}))
        return Package(pickle.dumps(function), files, base64.b64encode(entry), held)

    def stdin_for(self, package: Package) -> bytes:
        return pickle.dumps(import_path()) + package.function

    def release(self, held: list[Packed]) -> None:
        with self._lock:
            while held:
                packed = held.pop()
                packed.users -= 1
                if packed.users == 0:
                    del self._by_id[id(packed.value)]
                    self._drop_file(packed.part[0])

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _part_for(self, value: object, held: list[Packed]) -> object:
        is_plain = type(value) in PLAIN_TYPES or (type(value) is int and value.bit_length() < 64)
        return value if is_plain else self._hold(value, held)

    def _hold(self, value: object, held: list[Packed]) -> object:
        packed = self._by_id.get(id(value))
        if packed is None:
            data = cloudpickle.dumps(value)
            if len(data) <= INLINE_BYTES:
                return data
            part = self._store(data), next(self._numbers)
            packed = self._by_id[id(value)] = Packed(value, part)
        packed.users += 1
        held.append(packed)
        return packed.part

    def _store(self, data: bytes) -> str:
        try:
            name = f"{self.folder.name}/{hashlib.sha256(data).hexdigest()}"
            if name not in self._file_users:
                self.folder.mkdir(mode=0o700, exist_ok=True)
                (self._cwd / name).write_bytes(data)
        except OSError as error:
            raise TowlineError(
                f"cannot store an argument of {len(data)} bytes in {self._cwd}: {error.strerror}; "
                "give the executor a `cwd` that you can write to, and the server can read"
            ) from error
        self._file_users[name] += 1
        return name

    def _drop_file(self, name: str) -> None:
        self._file_users[name] -= 1
        if self._file_users[name] == 0:
            del self._file_users[name]
            (self._cwd / name).unlink(missing_ok=True)
