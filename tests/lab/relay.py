"""A TCP relay on loopback, which can reset or silence what passes through it."""

import contextlib
import select
import socket
import struct
import threading
import time


class Relay:
    def __init__(self, target_port, reset_every=None, records=False):
        self.target_port = target_port
        self.reset_every = reset_every
        self.is_silent = False
        self.forwarded = 0
        self.silent_after = None  # It goes silent once, when it has forwarded so many bytes.
        self.resets = 0
        self.record = bytearray() if records else None  # All that has passed, either way.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._peers = {}
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._is_closed = True
        self._thread.join()
        self._reset_all()
        self._listener.close()

    def _serve(self):
        last_reset = time.monotonic()
        while not self._is_closed:
            watched = [] if self.is_silent else [self._listener, *self._peers]
            for ready in select.select(watched, [], [], 0.01)[0]:
                if ready is self._listener:
                    self._accept()
                elif ready in self._peers:
                    self._forward(ready)
            if self.reset_every and time.monotonic() - last_reset >= self.reset_every:
                last_reset = time.monotonic()
                self._reset_all()

    def _accept(self):
        near, _ = self._listener.accept()
        try:
            far = socket.create_connection(("127.0.0.1", self.target_port))
        except OSError:
            near.close()
            return
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers |= {near: far, far: near}

    def _forward(self, source):
        with contextlib.suppress(OSError):
            if data := source.recv(1 << 16):
                if self.record is not None:
                    self.record += data
                self._peers[source].sendall(data)
                self.forwarded += len(data)
                if self.silent_after is not None and self.forwarded >= self.silent_after:
                    self.silent_after, self.is_silent = None, True
                return
        self._drop(source)

    def _drop(self, end):
        other = self._peers.pop(end)
        del self._peers[other]
        end.close()
        other.close()

    def _reset_all(self):
        self.resets += len(self._peers) // 2
        for end in self._peers:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.close()
        self._peers = {}
