"""Shell scripts that stand in for the programs which Towline runs."""


def fake_tool(cluster, name, script):
    """Puts it first in the cluster's PATH. Each call's words go, as a line, into NAME.calls."""
    directory = cluster.base / "tools"
    directory.mkdir(exist_ok=True)
    path = directory / name
    path.write_text(f'#!/bin/sh\nprintf "%s\\n" "$*" >> "{cluster.work}/{name}.calls"\n{script}\n')
    path.chmod(0o755)
    cluster.env["PATH"] = f"{directory}:{cluster.env['PATH']}"
