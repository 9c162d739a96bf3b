"""Tidying up that must happen even if this program is killed."""

import os
import subprocess
import weakref

from ._program import PROGRAM, AnyPath


class Will:
    """A shell that runs `script` when we die. In it, `towline` is the program, for `server_dir`."""

    def __init__(self, server_dir: AnyPath, script: str, *args: AnyPath) -> None:
        preamble = """
            program=$1 directory=$2; shift 2
            towline() { "$program" --server-dir "$directory" "$@"; }
            read -r word; [ "$word" = revoked ] && exit
        """
        self._shell = subprocess.Popen(
            ["sh", "-c", preamble + script, "towline-will", PROGRAM, server_dir, *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        _shells.add(self._shell)

    def execute(self) -> None:
        self._shell.communicate(b"\n")

    def revoke(self) -> None:
        self._shell.communicate(b"revoked\n")


def _disinherit() -> None:
    """A forked child would keep the shells from seeing our death."""
    for shell in _shells:
        if shell.stdin:
            shell.stdin.close()


_shells: weakref.WeakSet[subprocess.Popen[bytes]] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disinherit)
