"""A minute of the soak, and proof that its checker can object."""

import os
import subprocess
import sys

import pytest
from lab.cluster import ROOT, eventually
from soak.campaigns import WITNESS
from soak.checker import (
    Violation,
    check_all_gone,
    check_calls,
    check_flat,
    check_job,
    check_ran,
    parse_log,
)

SOUND = "start 0 0 dead, start 0 1 w, end 0 1 w, start 1 0 w, end 1 0 w"


def check(log, results):
    check_job(parse_log(log.replace(", ", "\n")), [0, 1], results, {"dead"}, deps={1: [0]})


def test_a_minute_of_faults_breaks_no_promise(make_lab):
    command = ["unshare", "--mount", sys.executable, "-m", "soak", "--minutes=1", "--seed=1"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert "All promises held" in result.stdout, result.stdout + result.stderr
    assert "server killed" in result.stdout
    assert "worker given up" in result.stdout


@pytest.mark.parametrize(
    ("log", "results", "objection"),
    [
        (SOUND.replace(", end 1 0 w", ""), {0: 1, 1: 0}, "never ran to their end"),
        (SOUND, {0: 1}, "only these tasks finished"),
        (SOUND, {0: 1, 1: 1}, "given up although w lived"),
        (SOUND, {0: 0, 1: 0}, "an earlier one has the result"),
        (SOUND + ", start 1 0 w", {0: 1, 1: 0}, "started 2 times"),
        ("start 1 0 w, end 1 0 w, start 0 0 w, end 0 0 w", {0: 0, 1: 0}, "started before"),
        ("start 0 0 w, end 0 0 w, start 1 0 dead, end 1 0 dead", {0: 0, 1: 1}, "no attempt's end"),
    ],
)
def test_the_checker_objects(log, results, objection):
    check(SOUND, {0: 1, 1: 0})
    with pytest.raises(Violation, match=objection):
        check(log, results)


def test_a_witness_notices_its_twin(tmp_path):
    with subprocess.Popen([WITNESS, tmp_path, "13", tmp_path / "lock"]):
        eventually((tmp_path / "log").exists)
        subprocess.run([WITNESS, tmp_path, "3", tmp_path / "lock"], check=True)
    with pytest.raises(Violation, match="alive twice"):
        check_ran(parse_log((tmp_path / "log").read_text()), [3, 13])


def test_a_process_that_outlives_its_job_is_noticed(tmp_path):
    with subprocess.Popen([WITNESS, tmp_path, "13"]):
        eventually((tmp_path / "log").exists)
        with pytest.raises(Violation, match="outlived its job"):
            check_all_gone(tmp_path)
    check_all_gone(tmp_path)


def test_a_call_may_run_again_only_for_a_lost_worker():
    log = parse_log(SOUND.replace(", ", "\n"))
    check_calls(log, [0, 1], {"dead"})
    with pytest.raises(Violation, match="ran again although dead lived"):
        check_calls(log, [0, 1], set())


def test_memory_that_grows_is_noticed():
    check_flat("the server", 10, 12, minutes=1)
    check_flat("the server", 10, 10.2, minutes=30)
    for later, minutes in ((14, 1), (10.4, 30)):
        with pytest.raises(Violation, match="has grown from"):
            check_flat("the server", 10, later, minutes)
