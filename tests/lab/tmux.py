"""A shell in a tmux of its own, which is a real terminal that can be read."""

import subprocess

from lab.cluster import PROGRAM, eventually

SHELL = ["env", "PS1=ready> ", "bash", "--norc", "--noprofile"]


class Tmux:
    def __init__(self, cluster, columns=80, rows=24):
        self.socket = cluster.base / "tmux"
        path = f"{PROGRAM.parent}:{cluster.env['PATH']}"
        self.env = cluster.env | {"PATH": path, "LC_ALL": "C.UTF-8"}
        self.env.pop("NO_COLOR", None)
        size = ["-x", str(columns), "-y", str(rows)]
        self.call("new-session", "-d", "-c", cluster.work, *size, *SHELL)
        self.await_text("ready>")

    def call(self, *args):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, args)]
        return subprocess.run(
            command, env=self.env, check=True, capture_output=True, text=True
        ).stdout

    def enter(self, line):
        self.call("send-keys", "-l", line)
        self.press("Enter")

    def press(self, *keys):
        self.call("send-keys", *keys)

    def resize(self, columns, rows):
        self.call("resize-window", "-x", columns, "-y", rows)

    def ask(self, variable):
        return self.call("display-message", "-p", f"#{{{variable}}}").strip()

    def screen(self):
        return self.call("capture-pane", "-p")

    def await_text(self, *parts, without=None):
        def is_ready(screen):
            return all(part in screen for part in parts) and not (without and without in screen)

        try:
            return eventually(lambda: is_ready(screen := self.screen()) and screen)
        except AssertionError:
            raise AssertionError(f"{parts} are not on this screen:\n{self.screen()}") from None

    def close(self):
        self.call("kill-server")
