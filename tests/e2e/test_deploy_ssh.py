"""`worker deploy-ssh`, with an ssh that stays on this machine."""

import signal

import pytest
from lab.cluster import PROGRAM, eventually, is_alive
from lab.tools import fake_tool

# Like the real one, it hands the words after `--` to a shell, as one line.
LOCAL_SSH = 'while [ "$1" != -- ]; do shift; done; shift; exec sh -c "exec $*"'


def deploy(cluster, hosts, *args, status=0):
    (cluster.work / "hosts").write_bytes(hosts if isinstance(hosts, bytes) else hosts.encode())
    return cluster.run("worker", "deploy-ssh", *args, status=status)


def test_each_host_gets_a_worker_with_the_flags_as_they_were_typed(served):
    fake_tool(served, "ssh", LOCAL_SSH)
    (served.work / "hosts").write_text("one\ntwo\n")
    flags = ["--cpus", "[0, 1]", "--group", "it's $HOME", "--resource=a=range(1-2)"]
    deployer = served.spawn("worker", "deploy-ssh", "hosts", *flags)
    served.run("worker", "wait", "2")
    assert [each["configuration"]["group"] for each in served.json("worker", "list")] == [
        "it's $HOME"
    ] * 2
    served.run("worker", "stop", "all")
    assert deployer.wait(30) == 0
    assert "Hostname" not in deployer.log.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_line_of_ssh(cluster, encoding):
    fake_tool(cluster, "ssh", 'test -z "$(cat)"')
    hosts = "a\r\n\r\n# Spare.\r\n me@b:2222 # Slow.\r\n[::1]:22\r\nfe80::1".encode(encoding)
    deploy(cluster, hosts, "--server-dir=here", "hosts", "--idle-timeout", "5m")
    rest = f"-- {PROGRAM.resolve()} worker start --idle-timeout 5m"
    assert sorted(cluster.lines("ssh.calls")) == [
        f"::1 -t -t -p 22 {rest}",
        f"a -t -t {rest}",
        f"fe80::1 -t -t {rest}",
        f"me@b -t -t -p 2222 {rest}",
    ]


def test_one_failure_is_named_once_all_have_ended(cluster):
    fake_tool(cluster, "ssh", 'echo "said $1"; [ $1 = good ] || exit 255; sleep 0.3; touch ended')
    quiet = deploy(cluster, "good\nbad\n", "hosts", status=1)
    assert (cluster.work / "ended").exists()
    assert "ssh to bad ended with exit code 255" in quiet.stderr and quiet.stdout == ""
    shown = deploy(cluster, "good\nbad\n", "--show-output", "hosts", status=1)
    assert sorted(shown.stdout.splitlines()) == ["said bad", "said good"]


def test_sigint_ends_every_ssh(cluster):
    fake_tool(cluster, "ssh", "trap '' INT TERM; echo $$ >> pids; exec sleep 1000")
    (cluster.work / "hosts").write_text("a\nb\n")
    deployer = cluster.spawn("worker", "deploy-ssh", "hosts")
    pids = cluster.await_lines("pids", 2)
    deployer.send_signal(signal.SIGINT)
    assert deployer.wait(30) == 0
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    "hosts, flags, status, cause",
    [
        ("\n# None.\n", [], 1, "hosts names no host"),
        ("a\n-v\n", [], 1, "hosts:2: '-v'"),
        ("a\nb\nc slots=4\n", [], 1, "hosts:3: 'c slots=4'"),
        ("a:ssh\n", [], 1, "hosts:1: 'a:ssh' is no host: its port"),
        ("a\n", ["--cpus=many"], 2, "--cpus"),
        ("a\n", ["--colour"], 2, "--colour"),
    ],
)
def test_nothing_is_started_after_a_mistake(cluster, hosts, flags, status, cause):
    fake_tool(cluster, "ssh", "true")
    assert cause in deploy(cluster, hosts, "hosts", *flags, status=status).stderr
    assert cluster.lines("ssh.calls") == []


def test_a_missing_ssh_or_host_file_is_named(cluster):
    cluster.env["PATH"] = str(cluster.work)
    assert "cannot start ssh" in deploy(cluster, "a\n", "hosts", status=1).stderr
    assert "cannot open absent" in deploy(cluster, "a\n", "absent", status=1).stderr
    assert "HOSTFILE is missing" in deploy(cluster, "a\n", status=2).stderr
