"""An instance of the fake EC2, and the real processes that boot from its user data."""

import contextlib
import email
import os
import shlex
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from lab.cluster import children_of

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# When this process ends, the kernel kills all others of the namespace.
INIT = """set -e
hostname {hostname}
for path in {hidden}; do
  if [ -d "$path" ]; then mount -n -t tmpfs none "$path"; else mount -n --bind /dev/null "$path"; fi
done
(for script in {home}/scripts/*; do [ ! -e "$script" ] || "$script" || true; done) &
cat {home}/power &
wait $!
"""


@dataclass
class Instance:
    id: str
    address: str
    type: str = "m5.large"
    subnet: str | None = None
    image: str | None = None
    tags: dict = field(default_factory=dict)
    is_spot: bool = False
    user_data: bytes = b""
    settings: dict = field(default_factory=dict)  # As in RunInstances, or in the template.
    state: str = "running"
    reason: str | None = None
    # A test may change these. The times are those of time.monotonic().
    listed_at: float = 0
    addressed_at: float = 0
    known_at: float = 0  # Until then, a call that names its id fails.
    instance_status: str = "ok"
    system_status: str = "ok"
    events: list = field(default_factory=list)  # Of (code, description).
    spot_notice: float | None = None  # By time.time().
    machine: "Machine | None" = None

    @property
    def is_alive(self):
        return self.state != "terminated"

    def describe(self):
        has_address = self.is_alive and time.monotonic() >= self.addressed_at
        address = self.address if has_address else None
        return {
            # As in EC2, the name of the address recurs further down.
            "NetworkInterfaces": [{"PrivateIpAddress": "127.1.255.254"}],
            "InstanceId": self.id,
            "InstanceType": self.type,
            "SubnetId": self.subnet,
            "PrivateIpAddress": address,
            "State": {"Name": "pending" if self.is_alive and not address else self.state},
            "StateReason": self.reason and {"Code": self.reason},
            "Tags": [{"Key": key, "Value": value} for key, value in self.tags.items()],
        }


def scripts_in(user_data):
    """What cloud-init would run, by file name."""
    parts = [(None, user_data)]
    if b"mime-version:" in user_data[:4096].lower():
        leaves = (p for p in email.message_from_bytes(user_data).walk() if not p.is_multipart())
        parts = [(part.get_filename(), part.get_payload(decode=True)) for part in leaves]
    named = ((name or f"part-{i:03}", text) for i, (name, text) in enumerate(parts, 1))
    return {name: text for name, text in named if text.startswith(b"#!")}


class Machine:
    """Runs the user data in namespaces of its own. `console` has what that printed."""

    def __init__(self, instance, home, unshare, hidden, env, tools):
        self.home = home
        self.console = home / "console"
        power_off = f"echo >{home}/power; exec sleep infinity"
        tools = dict.fromkeys(("shutdown", "poweroff", "halt"), power_off) | tools
        tools = {"cloud-init": f"echo {instance.id}"} | tools
        programs = {f"bin/{name}": f"#!/bin/sh\n{text}\n".encode() for name, text in tools.items()}
        programs |= {f"scripts/{n}": text for n, text in scripts_in(instance.user_data).items()}
        for directory in ("bin", "scripts", "tmp"):
            (home / directory).mkdir(parents=True)
        os.mkfifo(home / "power")
        # If we wrote them, another thread's child could hold one open, and it would not run.
        for name, text in programs.items():
            subprocess.run(["install", "/dev/stdin", home / name], input=text, check=True)

        init = INIT.format(
            hostname="ip-" + instance.address.replace(".", "-"),
            hidden=shlex.join(str(path) for path in hidden if Path(path).exists()),
            home=home,
        )
        env = {"PATH": f"{home}/bin:{PATH}", "TMPDIR": str(home / "tmp")} | env
        own = ["--uts", "--pid", "--kill-child", "--mount-proc"]
        with self.console.open("w") as console:
            self.process = subprocess.Popen(
                [*unshare, *own, "sh", "-c", init],
                env=env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def kill(self):
        """Returns when all its processes are gone."""
        while self.process.poll() is None:
            with contextlib.suppress(OSError):
                for init in children_of(self.process.pid):
                    os.kill(init, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
