"""Test hosts joined by separate networks, and the faults of those networks. `rails` builds them.

Hosts and rails count from 1. Host H is named hH, and on rail R has the interface railR with the
address 198.18.R.H. No host has a route to anything outside the lab.
"""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path
from typing import Self

RAILS = str(Path(__file__).with_name("rails"))


def why_no_lab() -> str | None:
    """What keeps this user from building a lab, if anything does."""
    if os.geteuid() != 0:
        return "needs root, to make network namespaces"
    if missing := [tool for tool in ("ip", "ss", "tc", "nft", "sysctl") if not shutil.which(tool)]:
        return f"needs {', '.join(missing)} (from iproute2, nftables and procps)"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs the right to make network namespaces"
    return None


def _output_of(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    if result.returncode != 0:
        raise RuntimeError(f"{result.args} failed: {result.stderr}")
    return result.stdout


class Lab:
    """Closing it kills whatever still runs on its hosts."""

    def __init__(self, hosts: int = 2, rails: int = 2) -> None:
        self.name = f"towline_{os.getpid()}_{secrets.token_hex(3)}"
        self.hosts = range(1, hosts + 1)
        self.rails = range(1, rails + 1)
        self._rails("up", hosts, rails)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rails("down")

    def on(self, host: int) -> list[str]:
        """The prefix that runs a command on a host. The command keeps its process id."""
        return [RAILS, "exec", self.name, str(host)]

    def run(self, host: int, *command: object) -> str:
        return _output_of(*self.on(host), *command)

    def ip(self, host: int, *args: object) -> str:
        return _output_of("ip", "-netns", self._namespace(host), *args)

    def cut(self, host: int, rail: int) -> None:
        """Takes the interface down."""
        self._rails("cut", host, rail)

    def blackhole(self, host: int, rail: int) -> None:
        """Drops its traffic both ways, with no error at either end."""
        self._rails("blackhole", host, rail)

    def reset(self, host: int, rail: int) -> int:
        """Aborts its TCP connections, even after `renumber` or `add_ipv6`. Returns how many."""
        sources = f"src 198.18.{rail}.0/24 or src [2001:db8:{rail}::/64]"
        kill = ["ss", "--kill", "--tcp", "--numeric", "--no-header", "state", "established"]
        aborted = _output_of(*kill, f"--net={self._namespace(host)}", f"( {sources} )")
        return len(aborted.splitlines())

    def heal(self, host: int, rail: int) -> None:
        """Undoes a cut and a blackhole."""
        self._rails("heal", host, rail)

    def limit(self, host: int, rail: int, rate: str) -> None:
        """Caps both directions at a rate such as 100mbit or 1gbit. `off` lifts the cap."""
        self._rails("limit", host, rail, rate)

    def addresses(self, host: int, rail: int) -> list[str]:
        shown = json.loads(self.ip(host, "-json", "address", "show", "dev", f"rail{rail}"))
        return [each["local"] for each in shown[0]["addr_info"] if each["scope"] == "global"]

    def renumber(self, host: int, rail: int, number: int) -> str:
        """Replaces the interface's IPv4 address by 198.18.RAIL.NUMBER, and returns that."""
        self.remove_ipv4(host, rail)
        self.ip(host, "address", "add", f"198.18.{rail}.{number}/24", "dev", f"rail{rail}")
        return f"198.18.{rail}.{number}"

    def remove_ipv4(self, host: int, rail: int) -> None:
        self.ip(host, "-4", "address", "flush", "dev", f"rail{rail}")

    def add_ipv6(self, host: int, rail: int) -> str:
        """Gives the interface the address 2001:db8:RAIL::HOST, which outlasts a cut."""
        settings = ("disable_ipv6=0", "accept_dad=0", "keep_addr_on_down=1")
        self.run(host, "sysctl", "-qw", *(f"net.ipv6.conf.rail{rail}.{each}" for each in settings))
        self.ip(host, "address", "add", f"2001:db8:{rail}::{host}/64", "dev", f"rail{rail}")
        return f"2001:db8:{rail}::{host}"

    def add_dead_end(self, host: int, name: str, address: str) -> None:
        """Adds an interface that leads to no other host, as docker0 does. Give ADDRESS/PREFIX."""
        self.ip(host, "link", "add", name, "up", "type", "veth", "peer", "name", f"{name}-end")
        self.ip(host, "link", "set", f"{name}-end", "up")
        self.ip(host, "address", "add", address, "dev", name)

    def traffic(self, host: int, rail: int) -> tuple[int, int]:
        """The bytes that the interface has sent and received."""
        shown = json.loads(self.ip(host, "-json", "-stats", "link", "show", "dev", f"rail{rail}"))
        counters = shown[0]["stats64"]
        return counters["tx"]["bytes"], counters["rx"]["bytes"]

    def _namespace(self, host: int) -> str:
        return f"rails-{self.name}-h{host}"

    def _rails(self, verb: str, *args: object) -> str:
        return _output_of(RAILS, verb, self.name, *args)
