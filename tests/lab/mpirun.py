"""Open MPI on the hosts of a lab, set up as a user would: by `eval "$(towline mpi-env)"`."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from lab.hosts import RAILS, Lab

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HARMLESS_WARNING = "plm:rsh: Warning: setpgid"  # When mpirun's own child was the first to call it.


def why_no_mpi(towline: Path) -> str | None:
    if not shutil.which("mpirun.openmpi", path=PATH):
        return "needs Open MPI from apt"
    if subprocess.run([towline, "mpi-env"], capture_output=True).returncode != 0:
        return "needs a build with the MPI transport"
    return None


class Mpirun:
    """Runs on host 1, in `directory`. Its own connections use rail 1."""

    def __init__(self, lab: Lab, towline: Path, directory: Path) -> None:
        self.lab = lab
        self.towline = towline
        self.directory = directory
        login = {"PATH": PATH, "HOME": str(directory), "TMPDIR": str(directory)}
        # Like ssh, it passes on no variable.
        agent = directory / "agent"
        clean = shlex.join(["env", "-i", *map("=".join, login.items()), RAILS, "exec", lab.name])
        agent.write_text(f'#!/bin/sh\nhost=${{1#h}}\nshift\nexec {clean} "$host" sh -c "$*"\n')
        agent.chmod(0o755)
        self.env = login | {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_plm_rsh_agent": str(agent),
            "OMPI_MCA_oob_tcp_if_include": "rail1",
            "OMPI_MCA_btl_vader_backing_directory": str(directory),
            # The hosts share their cores.
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }

    def start(
        self, *args: object, per_host: int = 1, env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[str]:
        """Its output goes to the files `stdout` and `stderr`."""
        hosts = ",".join(f"h{host}:{per_host}" for host in self.lab.hosts)
        script = 'eval "$("$0" mpi-env)" && exec mpirun.openmpi "$@"'
        command = ["sh", "-c", script, self.towline, "--host", hosts, *args]
        with (
            (self.directory / "stdout").open("w") as stdout,
            (self.directory / "stderr").open("w") as stderr,
        ):
            return subprocess.Popen(
                [*self.lab.on(1), *map(str, command)],
                env={**self.env, **(env or {})},
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                text=True,
            )

    def run(self, *args: object, per_host: int = 1, env: Mapping[str, str] | None = None) -> str:
        """The output of a job that must succeed with nothing on stderr."""
        status = self.start(*args, per_host=per_host, env=env).wait(300)
        if status != 0 or self.stderr:
            raise RuntimeError(f"mpirun exited with {status}:\n{self.stdout}{self.stderr}")
        return self.stdout

    @property
    def stdout(self) -> str:
        return (self.directory / "stdout").read_text()

    @property
    def stderr(self) -> str:
        lines = (self.directory / "stderr").read_text().splitlines(keepends=True)
        return "".join(line for line in lines if HARMLESS_WARNING not in line)
