"""`towline dashboard` in tmux."""

import os
import re
import signal

import pytest
from lab.cluster import PROGRAM, children_of, eventually
from lab.gpus import Gpus, zone_where
from lab.queues import add_queue, install

HOSTILE = "a\x1b]2;owned\x07\x1b[2J\nb\x9b"


def watch(tmux, *args):
    tmux.enter(" ".join(["towline dashboard", *map(str, args)]))
    return tmux.await_text("Overview", "Towline run")


def dashboard_pid(tmux):
    (pid,) = children_of(int(tmux.ask("pane_pid")))
    return pid


def modes(tmux):
    return [tmux.ask(name) for name in ("alternate_on", "cursor_flag", "wrap_flag")]


def test_the_overview_is_live_and_follows_a_resize(staffed, tmux):
    assert "No jobs yet" in watch(tmux)
    staffed.submit_script("exit $((HQ_TASK_ID % 2))", "--name=sweep", "--array=1-20")
    staffed.submit_script("sleep 1000", "--name=" + "long-" * 12, "--array=1-5")
    screen = tmux.await_text("Failed 10", "Running 2 (3 waiting)", "Recent failures", "1 up")
    assert re.search(r"1 +sweep +failed +━{10} 100% +20 +10", screen)
    assert re.search(r"1 +node1 +running +━{10} 2/2", screen)
    assert re.search("2 +long-[-long]+… +running", screen)
    assert "q quit" in screen.splitlines()[23]

    tmux.resize(170, 40)
    screen = tmux.await_text("long-" * 12, "Submitted", "8 of 10")
    assert "q quit" in screen.splitlines()[39]
    tmux.resize(3, 2)
    tmux.await_text("1", without="Overview")
    tmux.resize(80, 24)
    assert "q quit" in tmux.await_text("Recent failures", "q quit").splitlines()[23]


def test_keys_lead_to_a_tasks_error_and_output(staffed, tmux):
    script = (
        r"printf '10%%\r\033[1m99%%\n'; echo no such atom >&2; exit $((HQ_TASK_ID == 7 ? 3 : 0))"
    )
    staffed.run("submit", "--wait", "--array=1-300", "sh", "-c", script)
    watch(tmux)
    tmux.press("Enter")
    tmux.await_text("Job 1", "299 finished, 1 failed", "200 of 300")
    tmux.press("Enter")
    screen = tmux.await_text("Task 1@7", "exit code 3", "\n no such atom\n", "\n 99%\n")
    assert "\n 10%" not in screen
    tmux.press("Escape")
    tmux.await_text("Job 1")
    tmux.press("End")
    assert "Ran for" in tmux.await_text(" 200  finished").splitlines()[2]
    tmux.press("/", "1", ".", "2", "9", "9", "Enter")
    tmux.await_text("Task 1@299", "finished")
    tmux.press("/", "9", "Enter")
    tmux.await_text("job 9 does not exist")


def test_a_streamed_task_shows_its_output_as_it_comes(staffed, tmux):
    script = "echo first; until [ -e go ]; do sleep 0.1; done; seq 9000; sleep 1000"
    staffed.submit("--stream=logs", "sh", "-c", script)
    watch(tmux)
    tmux.press("/", "1", "@", "0", "Enter")
    tmux.await_text("\n first\n")
    (staffed.work / "go").touch()
    tmux.await_text("the end of")
    eventually(lambda: tmux.press("End") or "\n 9000\n" in tmux.screen())


def test_the_selection_stays_with_its_job(staffed, tmux):
    for name in ("first", "second"):
        staffed.wait(staffed.submit("--name", name, "true"))
    watch(tmux)
    tmux.press("2", "Down")
    staffed.submit("--name=third", "--cpus=9", "true")
    tmux.await_text("third")
    tmux.press("Enter")
    tmux.await_text("Job 1")
    tmux.press("BSpace", "Home", "Enter")
    tmux.await_text("Job 3", "Why it waits", "asks for 9 cpus")


def test_cards_and_queues(cluster, tmux):
    install(cluster, sbatch="echo no such partition >&2; exit 1", squeue="", scancel="")
    cluster.start_server()
    cluster.start_worker(env=Gpus(cluster.base / "gpus", PROGRAM).env)
    cluster.submit("--name=train", "--gpus=1", "sleep", "1000")
    night = ["--name=night", "--gpus=1", "--window=23:00-07:00", "true"]
    cluster.submit(*night, env=zone_where("12:00", 0))
    cluster.submit("--resource=gpus/nvidia=2", "true")
    cluster.submit("--array=1-50", "sleep", "1000")
    add_queue(cluster, "slurm", "--name=big")
    watch(tmux)
    tmux.press("4")
    tmux.await_text("task 1@0 (train)", "held", "free", "job 2 (night)", "is shut")
    tmux.await_text("gpus/nvidia=2")
    tmux.press("Tab")
    tmux.await_text("big", "SLURM", "partition")


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_control_characters_are_spelled_out(served, tmux, locale):
    served.start_worker()
    served.run(
        "submit", "--wait", "--name", HOSTILE.replace("\n", "\r"), "printf", "%s", f"é{HOSTILE}"
    )
    tmux.resize(120, 30)
    tmux.enter(f"LC_ALL={locale} towline dashboard")
    tmux.await_text("Overview", r"a\x1b]2;owned\x07\x1b[2J\x0db")
    tmux.press("/", "1", ".", "0", "Enter")
    screen = tmux.await_text("Overview", "a\\x1b]2;owned\\x07\\x1b[2J\n b\\xc2\\x9b")
    assert screen.isascii() == (locale == "C")
    assert "owned" not in tmux.ask("pane_title")


@pytest.mark.parametrize("ending", ["q", "C-c", "C-\\", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored(served, tmux, ending):
    as_found = modes(tmux)
    tmux.enter("stty -g >modes; towline dashboard; echo status $?; stty -g >>modes")
    tmux.await_text("Towline run", without="ready>")
    assert modes(tmux) == ["1", "0", "0"] != as_found
    tmux.press(ending) if isinstance(ending, str) else os.kill(dashboard_pid(tmux), ending)
    tmux.await_text("ready> stty", "status 0", without="Overview")
    before, after = served.await_lines("modes", 2)
    assert (after, modes(tmux)) == (before, as_found)


def test_it_can_be_suspended(served, tmux):
    as_found = modes(tmux)
    watch(tmux)
    tmux.press("C-z")
    tmux.await_text("Stopped", without="Overview")
    assert modes(tmux) == as_found
    tmux.enter("fg")
    tmux.await_text("Overview", "No jobs yet")
    tmux.press("3")
    tmux.await_text("No workers yet", without="No jobs yet")


def test_it_sits_out_a_crash_and_follows_the_next_run(served, tmux):
    served.submit("--name=old", "true")
    watch(tmux)
    served.end_server()
    tmux.await_text("Reconnecting", "old")
    tmux.press("3")
    tmux.await_text("No workers yet", without="old")
    served.start_server("--fresh")
    served.submit("--name=new", "true")
    tmux.press("2")
    tmux.await_text("Towline run", "new", without="old")


def test_it_can_be_left_while_the_server_hangs(served, tmux):
    watch(tmux)
    served.server.send_signal(signal.SIGSTOP)
    tmux.await_text("Reconnecting")
    tmux.press("q")
    tmux.await_text("ready>", without="Overview")


def test_replay_needs_no_server(staffed, tmux):
    staffed.run("submit", "--wait", "--name=gone", "sh", "-c", "echo last words; false")
    staffed.run("server", "stop")
    assert "Failed 1" in watch(tmux, "replay", staffed.dir / "001")
    tmux.press("6", "Enter")
    tmux.await_text("Task 1@0", "where its journal ends", "\n last words\n")


def test_what_is_wrong_is_said_before_the_screen_is_taken(cluster, tmux):
    assert "--web" in cluster.run("dashboard", status=1).stderr
    assert "need --web" in cluster.run("dashboard", "--port=1", status=1).stderr
    tmux.enter("towline dashboard stream; echo status $?")
    tmux.await_text("server start", "status 1")
