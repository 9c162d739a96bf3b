"""Runs a contender in a network of its own: peers probe addresses, and report their use."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ALONE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "AWS_EC2_METADATA_DISABLED": "true"}


def measure_alone(build: Path, script: str, *args: object) -> float:
    """Gives the last number that the script of this directory prints."""
    with tempfile.TemporaryDirectory(dir=build) as directory:
        env = os.environ | QUIET | {"PYTHONPATH": str(build / "python")}
        command = [
            *ALONE,
            sys.executable,
            str(Path(__file__).absolute().with_name(script)),
            *map(str, args),
        ]
        result = subprocess.run(command, env=env, cwd=directory, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{script} {args} failed:\n{result.stderr}")
    return float(result.stdout.split()[-1])
