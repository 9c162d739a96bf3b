"""Trying an installed Towline as its user would."""

import subprocess

MAP = """
import towline
with towline.Executor() as executor:
    print(list(executor.map(lambda n: n * n, range(5))))
"""
SQUARES = "[0, 1, 4, 9, 16]\n"


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **{"timeout": 300} | options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_echo_and_map(cluster, commands, python, import_path=""):
    """With `commands` as the only way to Towline in PATH, and the build tree's package hidden."""
    env = {"PATH": f"{commands}:/usr/bin:/bin", "PYTHONPATH": import_path}
    env |= {"TOWLINE_INTERFACES": "lo"}
    try:
        assert cluster.run("-c", MAP, program=python, env=env).stdout == SQUARES
        for name in ("towline", "hq"):
            assert cluster.run("run", "--", "echo", "hi", program=name, env=env).stdout == "hi\n"
            assert f"{name} [OPTIONS]" in cluster.run("--help", program=name, env=env).stdout
    finally:
        cluster.run("server", "stop", program="towline", env=env, status=None)
