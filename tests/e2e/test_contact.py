"""Workers and clients that cannot reach the server, and peers that should not."""

import contextlib
import fcntl
import os
import resource
import select
import signal
import socket
import ssl
import subprocess
import threading
import time

import pytest
from lab.cluster import eventually, is_alive

LOG_AND_SLEEP = "echo $$ >> pids; exec sleep 1000"
# A second attempt fails if the first is still alive.
ONLY_ONE = "flock -n lock sh -c 'echo $$ >> pids; [ $HQ_INSTANCE_ID != 0 ] || exec sleep 1000'"


@contextlib.contextmanager
def impostor(serve):
    """A server on loopback that is not Towline's. Gives its port."""

    def accept_all():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, contextlib.suppress(OSError):
                    serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_all, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def dir_with(cluster, **changes):
    access = cluster.access()
    for role in ("client", "worker"):
        access[role] |= changes
    return cluster.other_dir("other", access)


def assert_both_fail_at_once(cluster, env, cause):
    """Anything that retried would run into the timeout, or would say that it is still trying."""
    for command in ("job list", "worker start"):
        error = cluster.run(*command.split(), env=env, status=1, timeout=8).stderr
        assert (cause in error, "Still trying" in error) == (True, False), error


def test_workers_outlast_a_server_that_is_frozen_for_40_s(served):
    served.server.send_signal(signal.SIGSTOP)
    # Half of them have a lease that is shorter than the wait.
    policies = ["wait", "stop"] * 15
    workers = [served.spawn("worker", "start", "--cpus=1", "--on-server-lost", p) for p in policies]
    assert "silent" in served.run("job", "list", status=1, timeout=20).stderr
    time.sleep(35)
    served.server.send_signal(signal.SIGCONT)
    served.run("worker", "wait", "30")
    assert served.wait(served.submit_script("sleep 1", "--array=1-30")) == {"finished": 30}
    assert served.worker_states() == ["running"] * 30
    assert [worker.poll() for worker in workers] == [None] * 30


def test_registration_is_retried_after_an_early_close(served, relay_to):
    relay = relay_to("worker")
    real_port = relay.target_port
    with impostor(lambda connection: connection.recv(10)) as relay.target_port:
        worker = served.spawn("worker", "start", env=relay.env)
        eventually(lambda: "Still trying" in worker.log.read_text())
    relay.target_port = real_port
    served.run("worker", "wait", "1")
    assert served.worker_states() == ["running"]


def test_a_worker_that_never_gets_through_gives_up(served):
    served.end_server()
    error = served.run("worker", "start", "--reconnect-timeout=1s", status=1).stderr
    assert "no contact with the server for 1s" in error
    assert "Connection refused" in error


def test_a_wrong_key_fails_at_once(served):
    assert_both_fail_at_once(served, dir_with(served, secret_key="ab" * 32), "rejected our key")


def test_a_wrong_role_fails_at_once(served):
    access = served.access()
    access["client"], access["worker"] = access["worker"], access["client"]
    assert_both_fail_at_once(served, served.other_dir("other", access), "our role")


def test_a_wrong_protocol_fails_at_once(served):
    def serve(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with impostor(serve) as port:
        assert_both_fail_at_once(served, dir_with(served, port=port), "another protocol")


def test_a_server_without_the_key_is_refused(served):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(make.split(), cwd=served.base, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(served.base / "cert", served.base / "key")
    overheard = []

    def serve(connection):
        overheard.append(context.wrap_socket(connection, server_side=True).recv(4096))

    with impostor(serve) as port:
        assert_both_fail_at_once(served, dir_with(served, port=port), "does not hold the key")
    assert overheard == []


def test_a_broken_access_file_is_named(served):
    assert_both_fail_at_once(served, dir_with(served, secret_key="short"), "other/access.json")


def test_the_server_directory_is_private(served):
    assert served.dir.stat().st_mode & 0o777 == 0o700
    assert (served.dir / "001/access.json").stat().st_mode & 0o777 == 0o400
    assert served.journal().stat().st_mode & 0o777 == 0o600


def client_hello():
    outgoing = ssl.MemoryBIO()
    tls = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="x")
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    return outgoing.read()


def test_a_server_with_too_few_descriptors_serves_or_says_so(cluster):
    for limit, remedy in ((4, "`ulimit -n`"), (18, "`ulimit -Hn`")):
        server = cluster.spawn("server", "start", prefix=["prlimit", f"--nofile={limit}"])
        assert server.wait(30) == 1
        assert remedy in server.log.read_text()
    cluster.start_server(prefix=["prlimit", "--nofile=19"])
    cluster.start_worker()
    cluster.run("submit", "--wait", "true")


def test_strangers_harm_no_other_connection(cluster):
    # With fewer descriptors than strangers, so that they must be made to give way.
    cluster.start_server(prefix=["prlimit", "--nofile=128"])
    worker = cluster.start_worker()
    hello = client_hello()
    greetings = [b"", os.urandom(5000), b"GET / HTTP/1.1\r\n\r\n", hello[: len(hello) // 2], hello]
    with contextlib.ExitStack() as stack:
        strangers = []
        for role in ("client", "worker"):
            address = ("127.0.0.1", cluster.access()[role]["port"])
            for greeting in greetings * 60:
                strangers.append(stack.enter_context(socket.create_connection(address, 30)))
                strangers[-1].sendall(greeting)
        cluster.start_worker()
        assert cluster.wait(cluster.submit_script("true", "--array=1-200")) == {"finished": 200}

        for stranger in strangers:  # Each is shown the door, if only after the handshake timeout.
            with contextlib.suppress(ConnectionResetError):
                while stranger.recv(4096):
                    pass
    assert cluster.worker_states() == ["running", "running"]
    assert "Still trying" not in worker.log.read_text()


def test_a_crowd_does_not_undo_a_handshake_that_has_shown_the_key(served):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    access = served.access()
    address = ("127.0.0.1", access["worker"]["port"])
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        access["worker"]["port"] = decoy.getsockname()[1]
        served.spawn("worker", "start", env=served.other_dir("decoy", access))
        with decoy.accept()[0] as worker:
            hello = worker.recv(4096)
    with contextlib.ExitStack() as stack:
        slow = stack.enter_context(socket.create_connection(address, 30))
        slow.sendall(hello)
        assert slow.recv(4096)
        crowd = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(1100)]
        assert crowd[0].recv(1) == b""
        assert select.select([slow], [], [], 0)[0] == []


def test_a_cut_off_worker_shows_as_reconnecting_and_keeps_its_task(served, relay_to):
    relay = relay_to("worker")
    served.start_worker(env=relay.env)
    job = served.submit_script(LOG_AND_SLEEP)
    (pid,) = served.await_lines("pids", 1)
    served.start_worker()
    relay.is_silent = True
    eventually(lambda: served.worker_states() == ["reconnecting", "running"])
    relay.is_silent = False
    eventually(lambda: served.worker_states() == ["running", "running"])
    assert (served.counts(job), served.lines("pids"), is_alive(pid)) == (
        {"running": 1},
        [pid],
        True,
    )


@pytest.mark.parametrize(
    "flags", ["--reconnect-timeout=3s", "--on-server-lost=stop --heartbeat=1500ms"]
)
def test_a_task_is_requeued_only_after_its_cut_off_worker_has_ended_it(served, relay_to, flags):
    relay = relay_to("worker")
    worker = served.start_worker(*flags.split(), env=relay.env)
    job = served.submit_script(ONLY_ONE)
    served.await_lines("pids", 1)
    relay.is_silent = True
    served.start_worker()
    assert served.wait(job) == {"finished": 1}
    assert (worker.wait(30), len(served.lines("pids"))) == (1, 2)
    assert served.worker_states()[0] in ("heartbeat_lost", "connection_lost")


def test_a_frozen_worker_is_killed_when_its_lease_has_run_out(cluster):
    cluster.start_server("--reconnect-timeout=3s")
    worker = cluster.start_worker()
    job = cluster.submit_script(ONLY_ONE)
    cluster.await_lines("pids", 1)
    worker.send_signal(signal.SIGSTOP)
    cluster.start_worker("--reconnect-timeout=1m")
    assert cluster.wait(job) == {"finished": 1}
    assert worker.wait(30) == -signal.SIGKILL


def test_a_task_that_ends_in_time_under_a_frozen_worker_has_not_timed_out(served):
    worker = served.start_worker(cpus=2)
    script = "echo $$ >> pids; until [ -e go$HQ_TASK_ID ]; do sleep 0.02; done"
    job = served.submit_script(script, "--array=1-2", "--time-limit=3s")
    pids = served.await_lines("pids", 2)
    worker.send_signal(signal.SIGSTOP)
    (served.work / "go1").touch()
    eventually(lambda: not all(map(is_alive, pids)))
    time.sleep(3.2)
    worker.send_signal(signal.SIGCONT)
    assert served.wait(job) == {"finished": 1, "failed": 1}
    assert [task["state"] for task in served.tasks(job)] == ["finished", "failed"]


def test_a_worker_told_to_stop_does_so_when_the_server_is_gone(served):
    worker = served.start_worker("--on-server-lost=stop", "--heartbeat=1h")
    served.submit_script(LOG_AND_SLEEP)
    (pid,) = served.await_lines("pids", 1)
    served.end_server()
    assert (worker.wait(30), is_alive(pid)) == (1, False)


@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGINT])
def test_a_worker_told_to_finish_running_does_so_and_starts_no_more(served, by):
    worker = served.start_worker("--on-server-lost=finish-running", cpus=1)
    script = "echo start >> log; until [ -e go ]; do sleep 0.05; done; echo end >> log"
    served.submit_script(script, "--array=1-5")
    served.await_lines("log", 1)
    served.end_server(by)
    eventually(lambda: "Still trying" in worker.log.read_text())
    (served.work / "go").touch()
    assert (worker.wait(30), served.lines("log")) == (1, ["start", "end"])


def test_a_worker_that_is_finishing_up_is_given_no_more(served):
    served.start_worker("--on-server-lost=finish-running", "--heartbeat=500ms")
    served.submit_script(LOG_AND_SLEEP)
    served.await_lines("pids", 1)
    served.start_worker()
    served.server.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    served.server.send_signal(signal.SIGCONT)
    (task,) = served.tasks(served.submit("--wait", "true"))
    assert task["worker"] == 2


def test_finishing_up_does_not_wait_for_output_that_nobody_can_take(served):
    worker = served.start_worker("--on-server-lost=finish-running")
    served.spawn("run", "sh", "-c", "echo >> started; exec yes", stdout=subprocess.DEVNULL)
    served.await_lines("started", 1)
    served.run("server", "restart")
    assert worker.wait(30) == 1


def test_a_hung_access_file_keeps_no_worker_from_its_server(served, relay_to):
    relay = relay_to("worker")
    served.start_worker(env=relay.env)
    path = f"{relay.env['TOWLINE_SERVER_DIR']}/access.json"
    os.unlink(path)
    os.mkfifo(path)
    relay.reset_every = 0.01
    eventually(lambda: relay.resets > 0)
    relay.reset_every = None
    assert served.wait(served.submit("true")) == {"finished": 1}


def test_a_log_that_nobody_reads_holds_up_nothing(cluster):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    cluster.start_server(stderr=writer)
    cluster.start_worker("--debug", stderr=writer)
    assert cluster.wait(cluster.submit("true")) == {"finished": 1}
    os.close(reader)
    os.close(writer)
