"""Unmodified MPI programs over the transport, on test hosts whose networks fail.

TOWLINE_FULL_SIZE=1 adds the case with 90 ranks.
"""

import itertools
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, ROOT, eventually
from lab.mpirun import Mpirun, why_no_mpi

PYTHON = ["/usr/bin/python3", "-m", "mpi4py"]  # An exception then aborts the job.
RANKS = ROOT / "tests/lab/ranks"
SCENE = [*PYTHON, RANKS / "scenes.py"]
EXCHANGE = PROGRAM.with_name("mpi_exchange")
PLUGINS = "lib/towline/openmpi"
# Rail 1 is left to mpirun, whose own connections do not heal.
DATA_RAILS = (2, 3)
ON_DATA_RAILS = {
    "OMPI_MCA_btl_towline_exclude_interfaces": "rail1",
    "OMPI_MCA_btl_towline_recovery_interval": "200ms",
    "OMPI_MCA_btl_towline_verbose": "1",
}


@pytest.fixture
def needs_mpi():
    if reason := why_no_mpi(PROGRAM):
        assert not os.environ.get("CI"), f"CI must be able to test MPI, which {reason}"
        pytest.skip(reason)


@pytest.fixture
def make_mpi(needs_mpi, make_lab, tmp_path):
    return lambda hosts=2, rails=3: Mpirun(make_lab(hosts=hosts, rails=rails), PROGRAM, tmp_path)


@pytest.fixture
def mpi(make_mpi):
    return make_mpi()


def bytes_on(lab, rail):
    return sum(lab.traffic(2, rail))


def await_traffic(mpi, job, rail):
    """Until more has crossed that rail than heartbeats explain, or the job has ended."""
    before = bytes_on(mpi.lab, rail)
    eventually(lambda: bytes_on(mpi.lab, rail) > before + 200_000 or job.poll() is not None, 120)


def inflict(mpi, job, fault, rails):
    """Fails those rails of host 2 while they are in use. The job must go on over any other."""
    for rail in rails:
        await_traffic(mpi, job, rail)
    failures = mpi.stderr.count(" failed: ")
    for rail in rails:
        getattr(mpi.lab, fault)(2, rail)
    if fault != "blackhole":  # Traffic leaves a silent lane long before it counts as failed.
        eventually(lambda: mpi.stderr.count(" failed: ") > failures or job.poll() is not None)
    time.sleep(0.5)  # By then, ranks that waited for those rails would have stalled.
    for rail in set(DATA_RAILS) - set(rails):
        await_traffic(mpi, job, rail)
    for rail in rails:
        mpi.lab.heal(2, rail)


def assert_only_lane_news(mpi):
    news = re.findall(r"towline: rank \d: lane (down|up) to rank \d on h\d: .+", mpi.stderr)
    assert len(news) == len(mpi.stderr.splitlines()), mpi.stderr
    assert set(news) == {"down", "up"}


def test_collectives_are_right_while_rails_fail(mpi):
    job = mpi.start(*PYTHON, RANKS / "collectives.py", per_host=2, env=ON_DATA_RAILS)
    for fault in "cut", "blackhole", "reset":
        for rails in [2], [3], DATA_RAILS:
            inflict(mpi, job, fault, rails)
    for rail in DATA_RAILS:
        await_traffic(mpi, job, rail)
    assert job.poll() is None, mpi.stderr
    (mpi.directory / "stop").touch()
    assert job.wait(120) == 0, mpi.stderr
    assert_only_lane_news(mpi)
    assert bytes_on(mpi.lab, 1) < 1_000_000


def test_hpcc_passes_its_own_verification_while_rails_fail(mpi):
    example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (mpi.directory / "hpccinf.txt").write_text(example.replace("\n1000 ", "\n500 "))
    job = mpi.start("hpcc", per_host=2, env=ON_DATA_RAILS)
    faults = itertools.product([DATA_RAILS, [2], [3]], ["reset", "cut", "blackhole"])
    inflicted = 0
    for rails, fault in itertools.cycle(faults):
        inflict(mpi, job, fault, rails)
        if job.poll() is not None:
            break
        inflicted += 1
    assert job.returncode == 0, mpi.stderr
    assert inflicted >= 3
    assert_only_lane_news(mpi)
    report = (mpi.directory / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)", report, re.M))
    assert summary["Success"] == "1"
    assert summary["MPIRandomAccess_Errors"] == summary["MPIRandomAccess_LCG_Errors"] == "0"
    assert float(summary["MPIFFT_maxErr"]) < 1e-12
    assert "PASSED" in report
    assert "FAILED" not in report


@pytest.mark.parametrize(("hosts", "per_host", "step", "times"), [(3, 3, 1, 3), (5, 18, 9, 30)])
def test_many_ranks_finalize_in_silence(make_mpi, hosts, per_host, step, times):
    if hosts > 3 and not os.environ.get("TOWLINE_FULL_SIZE"):
        pytest.skip("takes long; set TOWLINE_FULL_SIZE=1")
    mpi = make_mpi(hosts=hosts, rails=3)
    for _ in range(times):
        assert mpi.run(EXCHANGE, step, per_host=per_host) == ""


def test_one_sided(mpi):
    mpi.run(*PYTHON, RANKS / "one_sided.py", per_host=2)


def test_threads(mpi):
    mpi.run(*SCENE, "threads")


def test_a_spawned_job(mpi):
    mpi.run("-n", 1, *SCENE, "spawn")


def test_a_send_needs_no_further_call(mpi):
    mpi.run(*SCENE, "send_and_leave")


def test_a_rank_that_computes_is_not_taken_for_dead(mpi):
    mpi.run("--mca", "btl_towline_lost_after", "2s", *SCENE, "compute", 8)


def test_crossed_dials_leave_one_link(mpi):
    job = mpi.start(*SCENE, "cross")
    eventually(lambda: mpi.stdout.count("crossed") == 2)
    connections = ["ss", "--tcp", "--no-header", "state", "established", "src", "198.18.2.2"]
    eventually(lambda: len(mpi.lab.run(2, *connections).splitlines()) == 1)
    (mpi.directory / "stop").touch()
    assert (job.wait(60), mpi.stderr) == (0, "")


def test_without_shared_memory_it_serves_one_host_too(mpi):
    (mpi.directory / "stop").touch()
    mpi.run("--mca", "btl", "self,towline", *PYTHON, RANKS / "collectives.py", per_host=2)


def start_waiting(mpi, *options):
    """The job, and the process id of rank 1."""
    job = mpi.start(*options, *SCENE, "wait_for_ever", env={"TOWLINE_INTERFACES": "rail2"})
    eventually(lambda: mpi.stdout.count("\n") == 2)
    return job, int(dict(map(str.split, mpi.stdout.splitlines()))["1"])


def test_a_killed_rank_aborts_the_job(mpi):
    job, victim = start_waiting(mpi)
    os.kill(victim, signal.SIGKILL)
    assert job.wait(30) != 0


def test_a_death_that_mpirun_does_not_see_aborts_the_job(mpi):
    job, victim = start_waiting(mpi, "sh", "-c", 'exec 2>>"$0"; "$@"; sleep 600 & wait', "errors")
    os.kill(victim, signal.SIGKILL)
    assert job.wait(30) != 0
    assert "towline: rank 0: lost rank 1 on h2: " in (mpi.directory / "errors").read_text()


def test_a_rank_out_of_reach_aborts_the_job(mpi):
    job, _ = start_waiting(mpi, "--mca", "btl_towline_lost_after", "2s")
    mpi.lab.blackhole(2, 2)
    assert job.wait(60) != 0
    assert re.search(r"towline: rank \d: lost rank \d on h\d: .+; aborting the job", mpi.stderr)


def test_mpi_abort_keeps_its_status(mpi):
    assert mpi.start(*SCENE, "abort").wait(60) == 7


@pytest.mark.parametrize("encrypt", [0, 1])
def test_variables_reach_every_host_and_parameters_override_them(mpi, encrypt):
    env = {"TOWLINE_INTERFACES": "rail2,rail3", "TOWLINE_EXCLUDE_INTERFACES": "rail3"}
    options = ["-x", "HOME", "--mca", "btl_towline_encrypt", encrypt]
    assert mpi.run(*options, "printenv", *env, env=env).split().count("rail3") == 2
    options += ["--mca", "btl_towline_exclude_interfaces", "rail2"]
    mpi.run(*options, *SCENE, "threads", env=env)
    assert [bytes_on(mpi.lab, rail) > 1_000_000 for rail in (1, 2, 3)] == [False, False, True]


def test_a_bad_parameter_is_named(mpi):
    assert mpi.start("--mca", "btl_towline_lost_after", "soon", EXCHANGE).wait(60) != 0
    assert "cannot start: btl_towline_lost_after: " in mpi.stderr


def test_from_an_installed_prefix(mpi, tmp_path):
    prefix = tmp_path / "the prefix"
    install = ["cmake", "--install", PROGRAM.parents[1], "--prefix", prefix]
    subprocess.run(install, check=True, capture_output=True)
    mpi.towline = prefix / "bin/towline"
    libraries = subprocess.check_output(["ldd", prefix / PLUGINS / "mca_btl_towline.so"], text=True)
    assert f"=> {prefix}/" in libraries
    mpi.run(EXCHANGE)


def copy_of_program(prefix, has_transport):
    (prefix / "bin").mkdir(parents=True)
    if has_transport:
        (prefix / PLUGINS).mkdir(parents=True)
        (prefix / PLUGINS / "mca_btl_towline.so").touch()
    return Path(shutil.copy(PROGRAM, prefix / "bin"))


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "SYSTEM_DEFAULT:{}:USER_DEFAULT"), ("/my own:/more", "{}:/my own:/more")],
)
def test_mpi_env_twice_keeps_the_users_path(cluster, before, after):
    prefix = cluster.base / "it's $HOME `here`"
    env = {"OMPI_MCA_mca_base_component_path": before, "T": str(copy_of_program(prefix, True))}
    script = 'eval "$("$T" mpi-env)"; ' * 2 + "printenv OMPI_MCA_mca_base_component_path"
    assert cluster.shell(script, env=env).stdout == after.format(prefix / PLUGINS) + "\n"


@pytest.mark.parametrize(
    ("name", "has_transport", "remedy"),
    [("bare", False, "libopenmpi-dev"), ("a:b", True, "move Towline")],
)
def test_mpi_env_says_what_to_do(cluster, name, has_transport, remedy):
    program = copy_of_program(cluster.base / name, has_transport)
    result = cluster.run("mpi-env", program=program, status=1)
    assert result.stdout == ""
    assert remedy in result.stderr
