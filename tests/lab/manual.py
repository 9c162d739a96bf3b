"""The manual's pages, their fenced blocks, and a reader who types those in."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass

from lab.cluster import PROGRAM, ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str


BLOCKS = [Block(page.name, *match) for page in PAGES for match in FENCE.findall(page.read_text())]


def blocks_named(name):
    """A name is `PAGE: WORDS`, with words that only that block of the page has."""
    page, _, words = name.partition(": ")
    return [block for block in BLOCKS if block.page == page and words in block.text]


def swapped(text, swaps):
    for old, new in swaps.items():
        assert old in text, f"the example no longer has {old!r}"
        text = text.replace(old, str(new))
    return text


def commands_in(script):
    """The arguments of each `towline` or `hq` in a shell script, also behind `ssh` or in `$()`."""
    plain = re.sub(r"(^| )#.*", "", script.replace("\\\n", " "), flags=re.MULTILINE)
    found = re.findall(r"(?:^|[ (/])(?:towline|hq) ([^|;&<>)\n]*)", plain, re.MULTILINE)
    return [shlex.split(each) for each in found]


def links_in(page):
    prose = re.sub(r"`[^`\n]*`", "code", FENCE.sub("", page.read_text()))
    return re.findall(r"\]\((?!\w+://)([^)]*)\)", prose)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


class Reader:
    """Has one block, and types it into bash in the cluster's directory, on loopback."""

    def __init__(self, cluster, block):
        self.cluster, self.text = cluster, block.text
        self._shells = []
        (cluster.base / ".towline").symlink_to(cluster.dir)
        cluster.env |= {
            "PATH": f"{PROGRAM.parent}:{cluster.env['PATH']}",
            "TOWLINE_INTERFACES": "lo",
        }

    def swap(self, swaps):
        """For sizes, ports and paths that a test cannot have."""
        self.text = swapped(self.text, swaps)

    def write(self, name, text=None):
        """An executable file, by default with the block."""
        path = self.cluster.work / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.text if text is None else text)
        path.chmod(0o755)
        return path

    def stand_in(self, name, script=""):
        """A program that notes its name, its arguments and its task's id in the file `calls`."""
        note = f'echo {name} "$@" ${{HQ_TASK_ID:+"#$HQ_TASK_ID"}} >>"{self.cluster.work}/calls"'
        return self.write(name, f"#!/bin/sh\n{note}\n{script}\n")

    def calls(self):
        return self.cluster.lines("calls")

    def start(self, text=None):
        """Gives the shell. Its stdout goes to the file `shell.out`."""
        script = re.sub(
            r"(?<=towline server start)(?!.*--access-file)",
            f" --host {self.cluster.host}",
            text or self.text,
        )
        out = self.cluster.base / f"shell{len(self._shells)}.out"
        with out.open("w") as stdout, out.with_suffix(".err").open("w") as stderr:
            shell = subprocess.Popen(
                [*self.cluster.prefix, "bash", "-e", "-o", "pipefail", "-c", script],
                env=self.cluster.env,
                cwd=self.cluster.work,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        shell.out = out
        self._shells.append(shell)
        return shell

    def run(self, text=None):
        """Every command must succeed. What it started with `&` goes on."""
        shell = self.start(text)
        assert shell.wait(120) == 0, shell.out.with_suffix(".err").read_text()
        return shell.out.read_text()

    def run_python(self, before="", after=""):
        script = self.write("example.py", f"{before}\n{self.text}\n{after}\n")
        return self.cluster.run(script, program=sys.executable).stdout

    def close(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.cluster.run("server", "stop", status=None, timeout=30)
        for shell in self._shells:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
            for file in (shell.out, shell.out.with_suffix(".err")):
                print(f"--- {file.name}\n{file.read_text(errors='replace')[-3000:]}")
