"""towline.Executor. Its functions are local, so that they travel by value, as a script's do."""

import asyncio
import concurrent.futures
import gc
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask
import pytest
from lab.cluster import PROGRAM, eventually, is_alive
from lab.distant import start_distant_worker
from lab.gpus import Gpus
from lab.python import import_paths
from towline import BrokenExecutor, CallFailed, Executor

PATIENCE = 60


@pytest.fixture
def make_executor(cluster):
    made = []

    def make(**options):
        made.append(Executor(cluster.dir, cwd=cluster.work, **options))
        return made[-1]

    yield make
    for executor in made:
        executor.shutdown(cancel_futures=True)


@pytest.fixture
def executor(staffed, make_executor):
    return make_executor()


def start_sleeper(cluster, executor):
    """Gives the future of a call that is running, and its interpreter's pid."""
    future = executor.submit(lambda: (Path("pid").write_text(f"{os.getpid()}\n"), time.sleep(1000)))
    return future, int(cluster.await_lines("pid", 1)[0])


def test_values_come_back_from_warm_interpreters(staffed, executor):
    assert executor.submit(divmod, 7, 2).result(PATIENCE) == (3, 1)
    assert executor.submit(int, "ff", base=16).result(PATIENCE) == 255
    assert list(executor.map(pow, range(500), [2] * 500)) == [n * n for n in range(500)]
    pids = set(executor.map(lambda _: os.getpid(), range(200)))
    assert 1 <= len(pids) <= 2 and os.getpid() not in pids
    assert executor.submit(os.getcwd).result(PATIENCE) == str(staffed.work)
    executor.shutdown()
    assert staffed.counts(executor.job_id) == {"finished": 703}
    assert not staffed.json("job", "list", "--all")[0]["is_open"]
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)
    staffed.run("worker", "stop", "all")
    eventually(lambda: not any(map(is_alive, pids)))


def test_an_exception_comes_with_its_traceback(staffed, executor):
    def look_up(key):
        error = KeyError(key)
        error.__notes__ = ["a note is not the summary"]
        raise error

    with pytest.raises(KeyError, match="nothing") as raised:
        executor.submit(look_up, "nothing").result(PATIENCE)
    assert "in look_up" in str(raised.value.__cause__)
    eventually(lambda: staffed.tasks(1)[0].get("error") == "KeyError: 'nothing'")


def test_what_cannot_be_pickled_fails_only_its_call(executor):
    class Odd(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def fail():
        raise Odd("this", "that")

    assert "pickle" in str(executor.submit(id, threading.Lock()).exception(PATIENCE))
    assert "pickle" in str(executor.submit(lambda: threading.Lock()).exception(PATIENCE))
    assert "this and that" in str(executor.submit(fail).exception(PATIENCE))
    assert isinstance(executor.submit(sys.exit, 3).exception(PATIENCE), SystemExit)
    assert executor.submit(abs, -1).result(PATIENCE) == 1


@pytest.mark.parametrize("size", [1, 50_000])
def test_equal_values_are_not_one_object(executor, size):
    def append(items):
        items.append(0)
        return len(items)

    def make_closure(items):
        return lambda: append(items)

    assert list(executor.map(append, [[0] * size for _ in range(6)])) == [size + 1] * 6
    assert [executor.submit(make_closure([0] * size)).result() for _ in range(4)] == [size + 1] * 4


def test_a_small_argument_is_taken_as_it_is_at_the_submit(executor):
    settings, futures = {}, []
    for settings["rate"] in range(5):
        futures.append(executor.submit(dict.get, settings, "rate"))
    assert [future.result(PATIENCE) for future in futures] == list(range(5))


def test_modules_are_found_as_here(staffed, executor, monkeypatch):
    (staffed.work / "library").mkdir()
    for place in (staffed.work, staffed.work / "library"):
        (place / "whereabouts.py").write_text(f"PLACE = {place.name!r}")
    monkeypatch.syspath_prepend(staffed.work / "library")
    monkeypatch.setattr(sys, "prefix", str(staffed.work))  # As after `python -m venv .`
    assert executor.submit(lambda: __import__("whereabouts").PLACE).result(PATIENCE) == "library"


def test_the_environment_is_stored_once_and_outlives_a_snapshot(served, make_executor, monkeypatch):
    monkeypatch.setenv("LONG", "x" * 50_000)
    served.start_worker()
    executor = make_executor()
    for _ in range(10):
        executor.submit(int).result(PATIENCE)
    assert served.journal().stat().st_size < 100_000
    served.run("journal", "prune")
    served.end_server()
    served.start_server()
    assert executor.submit(os.getenv, "LONG").result(PATIENCE) == "x" * 50_000


def test_max_workers(staffed, make_executor):
    executor = make_executor(max_workers=1)
    executor.map(time.sleep, [1000] * 2)
    eventually(lambda: "--max-running is 1" in staffed.run("why").stdout)


def test_what_a_call_prints_is_shown(executor, capsys):
    assert executor.submit(os.system, "echo out; echo err >&2").result(PATIENCE) == 0
    assert list(executor.map(print, ["one"], progress=True)) == [None]
    executor.submit(lambda: sys.stdout.close()).result(PATIENCE)
    said = capsys.readouterr().err
    assert said.startswith("out\nerr\none\n") and said.endswith("] 1/1 calls\n")


def test_futures_as_arguments(executor):
    chain = [executor.submit(time.sleep, 0.2)]
    for _ in range(50):
        chain.append(executor.submit(lambda before: (before or 0) + 1, before=chain[-1]))
    assert executor.submit(max, chain[10], chain[-1]).result(PATIENCE) == 50

    gate = concurrent.futures.Future()
    doomed = executor.submit(int, gate)
    for _ in range(3000):
        doomed = executor.submit(abs, doomed)
    gate.set_result("no number")
    assert isinstance(doomed.exception(PATIENCE), ValueError)


def test_a_cancel_costs_only_that_call_and_those_that_need_it(staffed, executor):
    sleeper, pid = start_sleeper(staffed, executor)
    neighbour = executor.submit(lambda: time.sleep(1) or "done")
    waiting = executor.options(cpus=64).submit(int)
    dependent = executor.submit(int, sleeper)
    eventually(lambda: staffed.counts(1).get("waiting") == 1)
    assert sleeper.cancel() and waiting.cancel()
    assert not concurrent.futures.wait([sleeper, waiting, dependent], PATIENCE).not_done
    assert dependent.cancelled() and neighbour.result(PATIENCE) == "done"
    eventually(lambda: not is_alive(pid))
    staffed.end_server()
    staffed.start_server()
    eventually(lambda: staffed.counts(1) == {"canceled": 2, "finished": 1})


def test_a_cancel_from_the_command_line_reaches_the_future(staffed, executor):
    sleeper, _ = start_sleeper(staffed, executor)
    staffed.run("job", "cancel", executor.job_id)
    with pytest.raises(concurrent.futures.CancelledError):
        sleeper.result(PATIENCE)
    assert executor.submit(abs, -1).result(PATIENCE) == 1


@pytest.mark.parametrize(
    ("options", "code", "cause", "words"),
    [
        ({}, "import ctypes; ctypes.string_at(0)", "signal", "SIGSEGV"),
        ({}, "import os; os._exit(0)", "exit_code", "without an answer"),
        ({}, "import os, time; os.fork() and os._exit(9); time.sleep(1000)", "exit_code", "code 9"),
        ({"time_limit": 1}, "import time; time.sleep(1000)", "time_limit", "time limit"),
        ({"mem": "80M"}, "b'x' * (2 << 30)", "out_of_memory", "out of memory"),
    ],
)
def test_a_crash_costs_only_that_call(executor, options, code, cause, words):
    before = executor.map(abs, range(100))
    crash = executor.options(**options).submit(exec, code)
    after = executor.map(abs, range(100))
    assert [*before, *after] == [*range(100)] * 2
    with pytest.raises(CallFailed, match=words) as raised:
        crash.result(PATIENCE)
    assert raised.value.cause == cause


def test_retries(staffed, executor):
    def succeed_in(attempts, name):
        with open(name, "a") as file:
            file.write("x")
        made = os.path.getsize(name)
        if made < attempts:
            raise OSError(f"attempt {made}")
        return made

    assert executor.options(retries=2).submit(succeed_in, 3, "a").result(PATIENCE) == 3
    with pytest.raises(OSError, match="attempt 2"):
        executor.options(retries=1, retry_delay=0.1).submit(succeed_in, 3, "b").result(PATIENCE)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"cpus": "many"}, "many"),
        ({"mem": "2"}, "^mem: .*no unit"),
        ({"mem": "--memory"}, "'--memory'"),
        ({"time_limit": "1h"}, "time_limit is"),
        ({"gpus": 0.5}, "gpus is"),
        ({"mem": 100}, "^mem must be from 1 MiB"),
        ({"retry_mem_factor": 2}, "^retry_mem_factor needs a mem"),
        ({"cwd": "typo"}, "not a directory"),
    ],
)
def test_bad_options_are_refused_at_once(served, options, remedy):
    with pytest.raises(ValueError, match=remedy):
        Executor(served.dir, **options)
    assert served.json("job", "list", "--all") == []


def test_calls_with_gpus_share_no_interpreter(cluster, make_executor):
    cluster.env |= Gpus(cluster.base / "gpus", PROGRAM, count=2).env
    cluster.start_server()
    cluster.start_worker()
    executor = make_executor(gpus=1)
    seen = list(executor.map(lambda _: (os.getpid(), os.environ["TOWLINE_GPUS"]), range(4)))
    assert len({pid for pid, _ in seen}) == 4 and len({card for _, card in seen}) == 2


def test_another_python_gives_a_clear_error(staffed, make_executor):
    other = staffed.work / "python"
    other.write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 6); $2"\n'
    )
    other.chmod(0o755)
    with pytest.raises(
        CallFailed, match=r"this worker has Python 3\.6, but the function needs 3\."
    ):
        make_executor(python=other).submit(int).result(PATIENCE)
    with pytest.raises(CallFailed, match="nowhere"):
        make_executor(python="nowhere").submit(int).result(PATIENCE)


def test_it_works_with_the_standard_library_and_dask(executor):
    futures = [executor.submit(abs, -n) for n in range(20)]
    done = concurrent.futures.as_completed(futures, PATIENCE)
    assert sorted(future.result() for future in done) == list(range(20))

    async def main():
        return await asyncio.get_running_loop().run_in_executor(executor, sum, [1, 2])

    assert asyncio.run(main()) == 3
    pids = dask.delayed(set)([dask.delayed(os.getpid)() for _ in range(20)])
    assert os.getpid() not in pids.compute(scheduler=executor)


def test_map_keeps_to_its_buffer_and_cancels_what_is_left(staffed, executor):
    endless = executor.map(abs, iter(int, 1), buffersize=5)
    assert [next(endless) for _ in range(20)] == [0] * 20
    endless.close()
    with pytest.raises(concurrent.futures.TimeoutError):
        next(executor.map(time.sleep, [1000] * 9, timeout=0.3))
    executor.shutdown()
    assert staffed.counts(1)["canceled"] >= 9 and sum(staffed.counts(1).values()) <= 34


def test_large_values_go_both_ways_and_leave_no_file(staffed, executor):
    large = os.urandom(20 << 20)
    assert executor.submit(lambda data: data[::-1], large).result(PATIENCE) == large[::-1]
    assert executor.submit(lambda: len(large)).result(PATIENCE) == len(large)
    many = [os.urandom(30_000) for _ in range(20)]
    assert executor.submit(lambda *all: b"".join(all), *many).result(PATIENCE) == b"".join(many)
    assert [path for path in staffed.work.rglob("*") if path.is_file()] == []
    executor.shutdown()
    assert list(staffed.work.iterdir()) == []


def test_a_shared_argument_is_sent_once_to_a_worker_without_a_shared_disk(
    served, own_namespaces, make_executor
):
    start_distant_worker(served, own_namespaces)
    executor = make_executor()
    assert list(executor.map(abs, range(9))) == list(range(9))
    shared = os.urandom(50_000_000)
    futures = [
        executor.submit(lambda data, at: (data[at], os.getpid()), shared, at)
        for at in range(10_000)
    ]
    values, pids = zip(*(future.result(PATIENCE) for future in futures), strict=True)
    assert bytes(values) == shared[:10_000] and len(set(pids)) <= 4
    received = eventually(lambda: served.json("worker", "info", 1)[0]["files"]["input_bytes"])
    assert len(shared) < received < 1.1 * len(shared)


def test_a_map_loses_nothing_to_a_killed_server_and_a_killed_worker(staffed, executor):
    staffed.start_worker()
    values = []
    for value in executor.map(lambda n: -n, range(100_000), timeout=600):
        values.append(value)
        if value == -10_000:
            assert staffed.counts(1).get("waiting")
            staffed.end_server()
            staffed.start_server()
        if value == -40_000:
            assert staffed.counts(1).get("waiting")
            staffed.worker.kill()
    assert values == [-n for n in range(100_000)]


def test_a_stopped_server_breaks_the_executor(staffed, executor):
    waiting = executor.options(cpus=64).submit(int)
    eventually(lambda: staffed.counts(1))
    staffed.run("server", "stop")
    with pytest.raises((BrokenExecutor, concurrent.futures.CancelledError)):
        waiting.result(PATIENCE)
    with pytest.raises(BrokenExecutor, match="job 1"):
        executor.submit(int).result(PATIENCE)


def test_an_executor_that_is_dropped_finishes_and_closes_its_job(staffed):
    def count_files():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    before = count_files()
    future = Executor(staffed.dir).submit(abs, -1)
    gc.collect()
    assert future.result(PATIENCE) == 1
    eventually(lambda: not staffed.json("job", "list", "--all")[0]["is_open"])
    del future
    eventually(lambda: count_files() <= before)


def start_script(cluster, code):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", code], env=cluster.env, cwd=cluster.work, **pipes
    )


def test_without_a_server_it_starts_one_and_waits_at_exit(cluster):
    code = "import towline; f = towline.Executor().submit(abs, -7)\n"
    code += "f.add_done_callback(lambda f: print(f.result()))"
    assert start_script(cluster, code).communicate(timeout=PATIENCE) == ("7\n", "")
    assert cluster.counts(1) == {"finished": 1}


@pytest.mark.parametrize("waits", ["with e: f.result()", "f.result()", "e.shutdown()"])
def test_ctrl_c_stops_the_calls(staffed, waits):
    code = f"import time, towline; e = towline.Executor(); f = e.submit(time.sleep, 1000)\n{waits}"
    script = start_script(staffed, code)
    eventually(lambda: staffed.json("job", "list") and staffed.counts(1) == {"running": 1})
    script.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in script.communicate(timeout=PATIENCE)[1]
    assert staffed.counts(1) == {"canceled": 1}


def test_ctrl_c_does_not_wait_for_a_server_that_is_away(served):
    script = start_script(served, "import towline; e = towline.Executor(); e.submit(int)")
    eventually(lambda: served.json("job", "list") and served.counts(1))
    served.end_server()
    script.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in script.communicate(timeout=PATIENCE)[1]
    assert script.returncode != -signal.SIGABRT


@pytest.mark.parametrize("waits", ["f.result()", "f.exception(1000)", "e.shutdown()"])
def test_ctrl_c_counts_when_another_thread_takes_it(served, waits):
    code = f"""
import signal, threading, towline
e = towline.Executor()
f = e.submit(int)
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
{waits}"""
    assert "KeyboardInterrupt" in start_script(served, code).communicate(timeout=PATIENCE)[1]


def test_a_killed_program_leaves_nothing_behind(served):
    code = "import towline; towline.Executor().submit(len, bytes(1 << 20)).result()"
    script = start_script(served, code)
    eventually(lambda: served.json("job", "list") and served.counts(1))
    assert list(served.work.iterdir())
    script.kill()
    script.communicate()
    eventually(lambda: not list(served.work.iterdir()))
    assert served.counts(1) == {"canceled": 1}
    assert not served.json("job", "list", "--all")[0]["is_open"]


def test_the_package_may_be_found_only_through_sys_path(cluster):
    del cluster.env["PYTHONPATH"]
    cluster.start_server()
    cluster.start_worker()
    package, libraries = import_paths()
    script = f"""
import sys
sys.path.insert(0, {package!r})
import towline
from towline.executor.options import Options, Settings
assert Settings.__annotations__ == Options.__annotations__
print(towline.Executor().submit(abs, -3).result())"""
    cluster.env["PYTHONPATH"] = libraries
    assert cluster.run("-c", script, program=sys.executable).stdout == "3\n"


def test_calls_wait_while_the_servers_disk_is_full(staffed):
    _, most = resource.prlimit(staffed.server.pid, resource.RLIMIT_FSIZE)
    with Executor(staffed.dir, cwd=staffed.work) as executor:
        full = (staffed.journal().stat().st_size + 5, most)
        resource.prlimit(staffed.server.pid, resource.RLIMIT_FSIZE, full)
        futures = [executor.submit(abs, -1)]
        eventually(lambda: staffed.json("server", "info")["journal_trouble"])
        futures.append(executor.submit(abs, -2))
        assert not concurrent.futures.wait(futures, timeout=1).done
        resource.prlimit(staffed.server.pid, resource.RLIMIT_FSIZE, (most, most))
        assert [future.result(PATIENCE) for future in futures] == [1, 2]
    assert staffed.counts(executor.job_id) == {"finished": 2}
