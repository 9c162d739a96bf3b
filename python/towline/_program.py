"""The `towline` program that comes with the package, and the way to a server."""

import os
from pathlib import Path

from . import _native

AnyPath = str | os.PathLike[str]

PROGRAM = Path(__file__).parent / "bin" / "towline"
_native.use_program(os.fsencode(PROGRAM))


def server_dir_or_default(server_dir: AnyPath | None) -> Path:
    named = _native.default_server_dir() if server_dir is None else server_dir
    return Path(os.fsdecode(named)).expanduser().absolute()


def connect(server_dir: Path, *, may_start_server: bool = False) -> _native.Connection:
    return _native.Connection(os.fsencode(server_dir), may_start_server)


def readable(text: bytes) -> str:
    return text.decode(errors="replace")
