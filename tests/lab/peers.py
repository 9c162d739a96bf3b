"""Processes that each hold one hub of the link library: the program in link_peer/."""

import os
import queue
import subprocess
import tempfile
import threading
from dataclasses import dataclass

from lab.cluster import NOT_INHERITED, PROGRAM, eventually

LINK_PEER = PROGRAM.with_name("link_peer")


class HubError(Exception):
    """The library threw one."""


@dataclass
class Lane:
    local: str
    remote: str
    state: str
    round_trip_ns: int
    bytes_sent: int
    bytes_received: int
    recoveries: int


class Peer:
    """Keyword arguments are the hub's options: `Peer(recovery_interval="1s", encrypt=False)`."""

    def __init__(self, prefix=(), program=LINK_PEER, env=None, **options):
        flags = [f"{name.replace('_', '-')}={value}" for name, value in options.items()]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*prefix, program, *flags],
            env=inherited | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
        )
        self.news = []  # Pairs of kind and text. A message that fails its check is `wrong`.
        self._answers = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            kind, _, text = line.rstrip("\n").partition(" ")
            if kind == "news":
                self.news.append(text.partition(" ")[::2])
            else:
                self._answers.put((kind, text))
        self._answers.put(("ended", ""))

    def ask(self, *words):
        try:
            os.write(self.process.stdin.fileno(), f"{' '.join(map(str, words))}\n".encode())
        except BrokenPipeError:
            self._reader.join()  # Its last words say why.
        kind, text = self._answers.get(timeout=60)
        if kind == "error":
            raise HubError(text)
        assert kind == "reply", self.complaints()
        return text

    def contact(self):
        return self.ask("contact")

    def connect(self, other):
        """Waits until both have heard of each other."""
        known = [(peer, len(peer.heard("connected"))) for peer in (self, other)]
        self.ask("connect", other.contact())
        eventually(lambda: all(len(peer.heard("connected")) > before for peer, before in known))

    def heard(self, *kinds):
        return [text for kind, text in self.news if kind in kinds]

    def hear(self, kind):
        """Waits for news of that kind, and returns the text of the first."""
        return eventually(lambda: self.heard(kind))[0]

    def lanes(self):
        rows = (row.split(" ") for row in self.ask("lanes").split(";")[:-1])
        return [Lane(*row[:3], *map(int, row[3:])) for row in rows]

    def lanes_up(self):
        """The pairs of our address and theirs."""
        return sorted((lane.local, lane.remote) for lane in self.lanes() if lane.state == "up")

    def sent(self):
        return int(self.ask("counts").split()[0])

    def received(self):
        return int(self.ask("counts").split()[1])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def complaints(self):
        """Its standard error, where the sanitizers report."""
        self.errors.seek(0)
        return self.errors.read()

    def finish(self):
        """Lets the hub be destroyed and the program end. Returns the kinds of all its news."""
        self.process.stdin.close()
        status = self.process.wait(60)
        self._reader.join()
        assert (status, self.complaints(), self.heard("wrong")) == (0, "", [])
        return [kind for kind, _ in self.news]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        print(f"--- peer {self.process.pid}", *self.news[-30:], self.complaints(), sep="\n")
        self.errors.close()


def come_to_rest(one, other):
    """Ends their load, and waits until each has exactly what the other sent."""
    for peer in (one, other):
        peer.ask("rest")
    eventually(lambda: one.received() >= other.sent() and other.received() >= one.sent(), 60)
    assert (one.received(), other.received()) == (other.sent(), one.sent())


def part_in_order(one, other):
    """Closes the link, whatever is under way. Nothing may be missing, and no error heard."""
    one.ask("close")
    eventually(lambda: one.heard("closed", "lost") and other.heard("closed", "lost"), 60)
    come_to_rest(one, other)
    for peer in (one, other):
        kinds = [kind for kind in peer.finish() if not kind.startswith("lane_")]
        assert kinds == ["connected", "closed"]
