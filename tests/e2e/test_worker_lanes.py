"""A worker and its server on two hosts, joined by two rails."""

import re

import pytest
from lab.cluster import eventually, parse_record

WORKER, SERVER = 1, 2  # Their hosts.
BOTH_LANES = [("198.18.1.2", "198.18.1.1"), ("198.18.2.2", "198.18.2.1")]
# Prints numbered lines until it is told to stop, and then notes how many.
CHATTER = """echo $HQ_TASK_ID >> starts; n=0
until [ -e stop ]; do seq $((n + 1)) $((n += 20000)); sleep 0.02; done; echo $n > count$HQ_TASK_ID
"""


@pytest.fixture
def site(lab, cluster):
    """A cluster whose commands run on the server's host."""
    cluster.prefix, cluster.host = lab.on(SERVER), f"h{SERVER}"
    return cluster


@pytest.fixture
def start_worker(lab, site):
    def start(*flags, **options):
        return site.start_worker("--recovery-interval=1s", *flags, prefix=lab.on(WORKER), **options)

    return start


def lanes(site):
    return site.json("worker", "info", 1)[0]["lanes"]


def lanes_up(site):
    return sorted((lane["local"], lane["remote"]) for lane in lanes(site) if lane["state"] == "up")


def recoveries(site):
    return sum(lane["recoveries"] for lane in lanes(site))


def go_through_faults(lab, site, fault, await_output):
    for host, rails in [(WORKER, [1]), (SERVER, [2]), (WORKER, [1, 2])]:
        await_output()
        before = recoveries(site)
        for rail in rails:
            getattr(lab, fault)(host, rail)
        if fault != "reset":
            working = 2 - len(rails)
            eventually(lambda n=working: sum(lane["state"] != "down" for lane in lanes(site)) == n)
            if working:
                await_output()
            for rail in rails:
                lab.heal(host, rail)
        goal = before + len(rails)
        eventually(lambda n=goal: recoveries(site) >= n and lanes_up(site) == BOTH_LANES)
    (site.work / "stop").touch()


def await_growth(size):
    goal = size() + 1_000_000
    eventually(lambda: size() > goal)


def chatter_of(site, task):
    (count,) = site.lines(f"count{task}")
    return "".join(f"{n}\n" for n in range(1, int(count) + 1))


def assert_ran_once_on_the_first_worker(site, tasks):
    assert sorted(site.lines("starts")) == [str(task) for task in tasks]
    assert {task["worker"] for task in site.tasks(1)} == {1}
    assert site.worker_states() == ["running"]


@pytest.mark.parametrize("fault", ["cut", "blackhole", "reset"])
def test_the_output_of_run_is_whole_through_faults(lab, site, start_worker, fault):
    site.start_server()
    start_worker()
    eventually(lambda: lanes_up(site) == BOTH_LANES)
    for rail in lab.rails:
        lab.limit(
            WORKER, rail, "20mbit"
        )  # Less than the task prints, so output is always under way.
    output = site.base / "output"
    with output.open("w") as file:
        run = site.spawn("run", "bash", "-c", CHATTER, stdout=file)
    go_through_faults(lab, site, fault, lambda: await_growth(lambda: output.stat().st_size))
    assert run.wait(60) == 0
    is_whole = output.read_text() == chatter_of(site, 0)  # Too long for pytest to explain.
    assert is_whole
    assert run.log.read_text() == ""
    assert_ran_once_on_the_first_worker(site, [0])


@pytest.mark.parametrize("fault", ["cut", "blackhole", "reset"])
def test_streaming_tasks_run_once_through_faults(lab, site, start_worker, fault):
    site.start_server()
    start_worker(cpus=3)
    eventually(lambda: lanes_up(site) == BOTH_LANES)
    script = CHATTER.replace("20000", "200")
    site.submit("--stream=logs", "--array=1-2", "bash", "-c", script)
    site.await_lines("starts", 2)
    # Short tasks keep assignments and results under way.
    short = site.submit_script(
        "echo $HQ_TASK_ID >> shorts; [ -e stop ] || sleep 0.05", "--array=1-900"
    )

    def await_results():
        goal = site.counts(short).get("finished", 0) + 3
        eventually(lambda: site.counts(short).get("finished", 0) >= min(goal, 900))

    go_through_faults(lab, site, fault, await_results)
    assert (site.wait(1), site.wait(short)) == ({"finished": 2}, {"finished": 900})
    logged = site.run("output-log", "logs", "cat", 1, "stdout").stdout
    is_whole = logged == chatter_of(site, 1) + chatter_of(site, 2)
    assert is_whole
    assert sorted(map(int, site.lines("shorts"))) == list(range(1, 901))
    assert_ran_once_on_the_first_worker(site, [1, 2])


@pytest.mark.parametrize("host", [WORKER, SERVER], ids=["worker", "server"])
def test_a_worker_keeps_its_id_when_all_addresses_of_a_host_change(lab, site, start_worker, host):
    site.start_server()
    start_worker()
    site.submit_script("echo 0 >> starts; until [ -e stop ]; do sleep 0.05; done")
    site.await_lines("starts", 1)
    for rail in lab.rails:
        lab.renumber(host, rail, 100)
    expected = [(*lab.addresses(SERVER, r), *lab.addresses(WORKER, r)) for r in lab.rails]
    eventually(lambda: lanes_up(site) == expected)
    (site.work / "stop").touch()
    assert site.wait(1) == {"finished": 1}
    assert_ran_once_on_the_first_worker(site, [0])


def test_worker_info_shows_each_lane(lab, site, start_worker):
    site.start_server()
    start_worker()
    eventually(lambda: lanes_up(site) == BOTH_LANES)
    site.run("run", "head", "-c", 5_000_000, "/dev/zero")
    lab.reset(WORKER, 1)
    eventually(lambda: recoveries(site) == 1)
    assert all(0 < lane["round_trip"] < 10 and lane["bytes_sent"] > 0 for lane in lanes(site))
    assert sum(lane["bytes_received"] for lane in lanes(site)) > 5_000_000

    lab.cut(WORKER, 2)
    eventually(lambda: sorted(lane["state"] for lane in lanes(site)) == ["down", "up"])
    shown = parse_record(site.run("worker", "info", 1).stdout)["Lanes"]
    assert re.search(r"198\.18\.1\.2.*198\.18\.1\.1.*up", shown)
    assert re.search(r"198\.18\.2\.2.*198\.18\.2\.1.*down", shown)


@pytest.mark.parametrize(
    ("server_flags", "worker_flags", "worker_env"),
    [
        (["--interfaces=rail2"], [], {}),
        (["--exclude-interfaces=198.18.1.0/24"], [], {}),
        ([], ["--interfaces=198.18.2.0/24"], {}),
        ([], ["--exclude-interfaces=rail1"], {}),
        ([], [], {"TOWLINE_INTERFACES": "*2"}),
    ],
    ids=str,
)
def test_only_the_chosen_interfaces_are_used(
    site, start_worker, server_flags, worker_flags, worker_env
):
    site.start_server(*server_flags)
    start_worker(*worker_flags, env=worker_env)
    site.run("run", "head", "-c", 5_000_000, "/dev/zero")
    eventually(lambda: lanes_up(site) == BOTH_LANES[1:])
    assert len(lanes(site)) == 1


def test_a_worker_starts_though_the_servers_name_leads_nowhere(lab, site, start_worker):
    for host in lab.hosts:
        lab.add_dead_end(host, "docker0", "172.17.0.1/16")
    site.start_server()
    lab.blackhole(SERVER, 1)
    worker = start_worker()
    assert lanes_up(site) == BOTH_LANES[1:]
    assert "Still trying" not in worker.log.read_text()


def test_a_worker_that_cannot_connect_lists_each_address(lab, site):
    lab.add_dead_end(SERVER, "private", "10.9.9.9/24")
    site.start_server()
    lab.blackhole(WORKER, 2)
    site.end_server()
    worker = site.spawn("worker", "start", "--cpus=1", prefix=lab.on(WORKER))
    causes = (
        r"198\.18\.1\.2[^;\n]*refused",
        r"198\.18\.2\.2[^;\n]*no answer",
        r"10\.9\.9\.9[^;\n]*unreachable",
    )
    eventually(lambda: all(re.search(cause, worker.log.read_text()) for cause in causes))


def test_a_worker_on_the_servers_host_uses_loopback_only(site):
    site.start_server()
    site.start_worker()
    site.run("run", "true")
    assert [(lane["local"], lane["remote"]) for lane in lanes(site)] == [("127.0.0.1",) * 2]


def test_a_worker_says_when_it_gives_up_on_a_lane(lab, site, start_worker):
    site.start_server()
    worker = start_worker("--recovery-retries=1")
    eventually(lambda: lanes_up(site) == BOTH_LANES)
    lab.blackhole(SERVER, 2)
    eventually(lambda: "no retries are left" in worker.log.read_text())
    assert site.wait(site.submit_script("true")) == {"finished": 1}


@pytest.mark.parametrize(
    "flag", ["--interfaces=10.0.0.0/33", "--recovery-interval=0s", "--recovery-retries=many"]
)
def test_a_bad_flag_is_named(cluster, flag):
    result = cluster.run("worker", "start", flag, status=None)
    assert result.returncode != 0
    assert flag.partition("=")[0] in result.stderr
