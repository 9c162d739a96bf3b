"""What tasks may use, and the accounts of what they have used."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from lab.cluster import PROGRAM, eventually, parse_list

MIB = 1 << 20
PYTHON = sys.executable


def hog(mebibytes, seconds=0):
    return f"{PYTHON} -c 'import time; kept = b\"x\" * ({mebibytes} << 20); time.sleep({seconds})'"


@pytest.fixture
def humble(served):
    """A server with a worker that is not root's."""
    if os.geteuid() != 0:
        served.start_worker(cpus=4)
        yield served
        return
    with tempfile.TemporaryDirectory() as home:
        shutil.copy(served.dir / "hq-current/access.json", home)
        program = shutil.copy(PROGRAM, home)
        for path in [Path(home), *Path(home).iterdir()]:
            os.chown(path, 65534, 65534)
        become = f"exec setpriv --reuid=65534 --regid=65534 --clear-groups {program}"
        prefix = ["sh", "-c", f'cd {home} && {become} "$@"']
        served.start_worker(cpus=4, prefix=prefix, env={"TOWLINE_SERVER_DIR": home})
        yield served


def test_only_the_greedy_task_dies_without_root_or_cgroups(humble):
    script = (
        f"[ $(id -u) != 0 ] && if [ $HQ_TASK_ID = 2 ]; then {hog(2048, 5)}; else {hog(50, 1)}; fi"
    )
    job = humble.submit_script(script, "--array=1-4", "--mem=100M", "--cwd=/")
    assert humble.wait(job) == {"finished": 3, "failed": 1}
    greedy = humble.tasks(job)[1]
    assert greedy["cause"] == "out_of_memory"
    assert 100 * MIB < greedy["peak_memory"] < 2048 * MIB
    assert greedy["error"].startswith("out of memory: it reached")


def test_a_tree_counts_as_a_whole_and_shared_pages_once(staffed):
    together = staffed.submit_script(f"{hog(60, 60)} & setsid {hog(60, 60)}", "--mem=100M")
    forks = 'import os, time; kept = b"x" * (60 << 20); os.fork(); os.fork(); time.sleep(1)'
    forked = staffed.submit("--mem=100M", PYTHON, "-c", forks)
    assert staffed.wait(forked) == {"finished": 1}
    assert staffed.wait(together) == {"failed": 1}
    assert staffed.tasks(together)[0]["cause"] == "out_of_memory"


def test_memory_is_reserved(served):
    served.start_worker("--resource=mem=sum(1000)", cpus=4)
    served.submit_script("exec sleep 1000", "--array=1-4", "--mem=400M")
    eventually(lambda: served.counts(1) == {"running": 2, "waiting": 2})


def test_a_retry_gets_more_memory(staffed):
    script = f"echo $TOWLINE_MEMORY_LIMIT >>limits; {hog(150, 1)}"
    job = staffed.submit_script(script, "--mem=50M", "--retry-mem-factor=2")
    assert staffed.wait(job) == {"finished": 1}
    assert staffed.lines("limits") == [str(size * MIB) for size in (50, 100, 200)]
    assert "mem: 200" in staffed.run("task", "info", job, 0).stdout


def test_a_cgroup_that_is_not_ours_is_refused(served):
    env = {"TOWLINE_CGROUP": str(served.work)}
    assert "unset it" in served.run("worker", "start", env=env, status=1).stderr


def test_stats_give_use_efficiency_and_causes(staffed):
    script = f"""case $HQ_TASK_ID in
        1|2|3) exit 4;;
        4) kill -SEGV $$;;
        5) {hog(80, 0.5)};;
        6) {PYTHON} -c 'import time\nwhile time.process_time() < 0.3: pass';;
    esac"""
    job = staffed.submit_script(script, "--array=1-6", "--mem=200M", "--time-limit=100s")
    staffed.wait(job)
    tasks = staffed.tasks(job)
    assert (tasks[0]["exit_code"], tasks[3]["signal"]) == (4, 11)
    (stats,) = staffed.json("job", "stats", job)
    assert stats["failures"] == [
        {"cause": "exit code 4", "count": 3, "tasks": "1-3"},
        {"cause": "killed by signal 11 (SIGSEGV)", "count": 1, "tasks": "4"},
    ]
    assert 80 * MIB < stats["peak_memory"]["max"] == tasks[4]["peak_memory"] < 120 * MIB
    assert stats["share_of_memory"]["max"] == pytest.approx(tasks[4]["peak_memory"] / 200 / MIB)
    assert tasks[5]["cpu_time"] >= 0.29
    wall = stats["wall_time"]["mean"] * 6
    assert stats["cpu_efficiency"] == pytest.approx(sum(each["cpu_time"] for each in tasks) / wall)
    assert ["3", "exit code 4", "1-3"] in parse_list(staffed.run("job", "stats", job).stdout)


def test_a_plain_task_is_accounted_for_too(staffed):
    staffed.wait(staffed.submit_script(hog(80)))
    assert 80 * MIB < staffed.tasks(1)[0]["peak_memory"] < 120 * MIB


def test_an_edit_cannot_part_the_request_from_the_limit(served):
    served.submit("--mem=50M", "true")
    assert "with --mem" in served.run("job", "edit", 1, "--resource=mem=1G", status=1).stderr
