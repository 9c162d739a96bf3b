"""`task exec`: commands on the other nodes of a multi-node task, and their end."""

import hashlib
import os
import signal
from pathlib import Path

import pytest
from lab.cluster import eventually, is_alive
from lab.nodes import ancestors_of, await_death, finish_task, run_task, start_task

EXEC = '"$HQ" task exec'
AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"
# On the second node: a daemon that only SIGKILL ends, and a command that stays attached.
LEAVE_TREES = f"""
    {EXEC} 1 -- 'trap "" INT TERM HUP; setsid sleep 300 >/dev/null 2>&1 & echo $! >> pids'
    {EXEC} 1 -- 'echo $$ >> pids; exec sleep 300' &
    {AWAIT_GO}
"""


@pytest.fixture
def pair(served):
    """Two workers. The first node of a task is `a`."""
    served.workers = [
        served.start_worker(f"--hostname={name}.example", env={"SLURM_NODEID": name})
        for name in "ab"
    ]
    return served


def remote_pids(cluster):
    return [int(pid) for pid in cluster.await_lines("pids", 2)]


def test_streams_and_statuses_pass_through(pair):
    script = f"""
        echo in | {EXEC} b -- sh -c 'cat; echo err >&2; exit 7'; echo $?
        {EXEC} b.example printf '[%s]' 'two words' '' '$HOME' --; echo
        {EXEC} b -- 'echo a line | tr a-z A-Z'
        {EXEC} b -- 'kill -9 $$'; echo $?
        {EXEC} b -- no-such-program x; echo $?
        {EXEC} b -- yes '' | head -n 0; echo ${{PIPESTATUS[0]}}
        yes | {EXEC} b -- head -n 1
        "$TOWLINE_RSH" -x -l me b echo 'as  ssh' '$HQ_NODE_RANK'
    """
    assert run_task(pair, script) == [
        *("in", "7", "[two words][][$HOME][--]", "A LINE"),
        *("137", "127", "141", "y", "as ssh 1"),
    ]
    err, missing = pair.lines("stderr")
    assert err == "err"
    assert "cannot run no-such-program: No such file" in missing


def peak_kib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0])


def test_a_slow_reader_costs_no_memory_and_no_byte(pair):
    data = os.urandom(1 << 20)
    (pair.work / "data").write_bytes(data)
    script = f"""
        for _ in $(seq 200); do cat data; done |
            sh -c 'echo $$ >> pids; exec "$@"' - {EXEC} b -- 'echo $PPID >> pids; cat' |
            (sleep 1; head -c 190M; touch late; {AWAIT_GO}; cat) | md5sum
    """
    job = start_task(pair, script)
    eventually((pair.work / "late").exists)
    assert max(map(peak_kib, remote_pids(pair))) < 80_000
    (pair.work / "go").touch()
    assert finish_task(pair, job) == [hashlib.md5(data * 200).hexdigest() + "  -"]


def test_the_command_has_the_callers_environment_and_its_own_machines(pair):
    script = f"""
        mkdir sub; cd sub; umask 027; export LATER=exported
        line='echo $GIVEN $LATER $HQ_JOB_ID $SLURM_NODEID $HQ_NODE_RANK $PWD $(umask)'
        for host in a b; do {EXEC} $host -- "$line"; done
        {EXEC} b -- 'cat "$HQ_NODE_FILE"; "$HQ" task exec a -- printenv SLURM_NODEID'
        {EXEC} b -- '"$HQ" task notify hello && echo $HQ_TASK_DIR'
    """
    *lines, task_dir = run_task(pair, script, "--env=GIVEN=given")
    assert lines == [
        f"given exported 1 a 0 {pair.work}/sub 0027",
        f"given exported 1 b 1 {pair.work}/sub 0027",
        *"aba",
    ]
    assert task_dir.startswith(pair.json("worker", "info", 2)[0]["configuration"]["work_dir"])
    eventually(lambda: not Path(task_dir).exists())


def test_it_reaches_only_the_nodes_of_a_task(pair):
    pair.start_worker("--hostname=stranger", "--group=other")
    script = f"for host in stranger 2; do {EXEC} $host -- true; echo $?; done; {EXEC} b; echo $?"
    assert run_task(pair, script) == ["255"] * 3
    assert "'stranger' is not a node of this task, which has a, b" in pair.lines("stderr")[0]
    assert "the command is missing" in pair.lines("stderr")[2]

    outside = "only inside a multi-node task"
    assert outside in pair.run("task", "exec", "b", "--", "true", status=255).stderr
    plain = pair.submit("--task-dir", "sh", "-c", f"{EXEC} b -- true 2>&1; true")
    assert outside in pair.output(plain)


def test_workers_that_share_a_name_are_told_apart(served):
    for name in "abc":
        served.start_worker("--hostname=twin", env={"SLURM_NODEID": name})
    script = f"for host in twin 1 towline-node-2; do {EXEC} $host printenv SLURM_NODEID; done"
    assert run_task(served, script, nodes=3) == ["a", "b", "c"]


def test_a_command_ends_with_its_caller(pair):
    job = start_task(
        pair, f"{EXEC} b -- 'sleep 300 & echo $!; wait' >> pids & echo $! >caller; {AWAIT_GO}"
    )
    (pid,) = pair.await_lines("pids", 1)
    os.kill(int(pair.await_lines("caller", 1)[0]), signal.SIGKILL)
    await_death([int(pid)])
    assert pair.counts(job) == {"running": 1}


@pytest.mark.parametrize("end", ["finish", "cancel", "time limit", "first killed"])
def test_remote_trees_are_gone_before_their_node_is_used_again(pair, end):
    job = start_task(pair, LEAVE_TREES, *(["--time-limit=2s"] if end == "time limit" else []))
    pids = remote_pids(pair)
    assert all(pair.workers[1].pid in ancestors_of(pid) for pid in pids)
    # One of these is bound to land on the second node.
    check = f"""
        test $SLURM_NODEID = a || test ! -e /proc/{pids[0]} -a ! -e /proc/{pids[1]} || exit 1
        echo $SLURM_NODEID >> used; until grep -q b used; do sleep 0.02; done
    """
    following = pair.submit_script(check, "--array=1-2", "--cpus=2")
    if end == "finish":
        (pair.work / "go").touch()
    elif end == "cancel":
        pair.run("job", "cancel", job)
    elif end == "first killed":
        pair.workers[0].kill()
    assert pair.wait(following) == {"finished": 2}
    assert not any(map(is_alive, pids))


def test_a_killed_worker_takes_its_part_along_and_the_caller_hears(pair):
    job = start_task(pair, LEAVE_TREES + "wait $!; echo $?")
    pids = remote_pids(pair)
    pair.workers[1].kill()
    await_death(pids)
    (pair.work / "go").touch()
    assert finish_task(pair, job)[0] in ("255", "137")


def test_a_task_runs_again_only_when_its_remote_trees_are_gone(pair):
    job = start_task(pair, f"echo $HQ_INSTANCE_ID >> runs; {LEAVE_TREES}")
    pids = remote_pids(pair)
    pair.workers[1].send_signal(signal.SIGSTOP)
    pair.workers[0].kill()
    for _ in range(2):
        pair.start_worker()
    eventually(lambda: "worker 2 has yet to say" in pair.run("job", "info", job).stdout)
    assert pair.lines("runs") == ["0"]
    pair.workers[1].send_signal(signal.SIGCONT)
    assert pair.await_lines("runs", 2) == ["0", "1"]
    assert not any(map(is_alive, pids))


def test_commands_need_no_server(pair):
    job = start_task(
        pair, f"{LEAVE_TREES}\n{EXEC} b -- echo alone >> log; {AWAIT_GO.replace('go', 'end')}"
    )
    pids = remote_pids(pair)
    pair.end_server()
    (pair.work / "go").touch()
    assert pair.await_lines("log", 1) == ["alone"]
    pair.start_server()
    eventually(lambda: pair.worker_states() == ["running"] * 2)
    assert all(map(is_alive, pids))
    (pair.work / "end").touch()
    finish_task(pair, job)
    await_death(pids)


def test_finish_running_lets_a_remote_command_finish(served):
    workers = [served.start_worker("--on-server-lost=finish-running") for _ in range(2)]
    start_task(served, f"{EXEC} 1 -- 'echo started; {AWAIT_GO}; echo finished' >> log")
    served.await_lines("log", 1)
    served.run("server", "stop")
    (served.work / "go").touch()
    for worker in workers:
        worker.wait(30)
    assert served.lines("log") == ["started", "finished"]


def test_the_users_own_mpi_settings_win(pair):
    script = "printenv OMPI_MCA_plm_rsh_agent HYDRA_HOST_FILE HYDRA_LAUNCHER_EXEC; true"
    own = ("--env=OMPI_MCA_plm_rsh_agent=ssh", "--env=HYDRA_HOST_FILE=mine")
    assert run_task(pair, script, *own, "--env=HYDRA_BOOTSTRAP=ssh") == ["ssh", "mine"]
    inherited = {"OMPI_MCA_plm_rsh_agent": "rsh", "HYDRA_BOOTSTRAP": "slurm"}
    agent, _, launcher = pair.run(
        "run", "--nodes=2", "sh", "-c", script, env=inherited
    ).stdout.split()
    assert agent == "rsh"
    assert launcher.endswith("/tl-rsh")
