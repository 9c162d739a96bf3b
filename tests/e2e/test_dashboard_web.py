"""`towline dashboard --web` and `journal report`, in Chromium and over plain HTTP."""

import http.client
import json
import re
import signal
import socket
import time
from urllib.parse import urlsplit

import pytest
from lab.browser import start_dashboard
from lab.cluster import PROGRAM, ROOT, eventually, parse_list
from lab.gpus import Gpus, zone_where
from lab.queues import install

STORED = [
    each / name
    for each in sorted(ROOT.glob("tests/fixtures/format-*"))
    for name in ("journal", "snapshot")
]
SCRIPT = "<script>alert(1)</script>"
HOSTILE = f"</script><!--{SCRIPT}<img src=x onerror=alert(2)>"


def fetch(url, target=None, method="GET", **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    connection.request(method, target or f"/?{address.query}", headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def data(url, query=""):
    status, text = fetch(url, f"/data?{urlsplit(url).query}&{query}")
    assert status == 200, text
    return json.loads(text)


def report(cluster, *flags, journal=None):
    """Gives its URL, and the data in it."""
    path = cluster.work / "report.html"
    cluster.run("journal", "report", journal or cluster.journal(), path, *flags)
    return path.as_uri(), json.loads(
        re.search('application/json">(.*?)</script>', path.read_text())[1]
    )


def chart(title):
    return f"svg[aria-label='{title}']"


def test_more_former_workers_than_a_dashboard_shows_are_all_remembered(served):
    hosts = [f"node{number}" for number in range(1, 131)]
    job = served.submit_script("sleep 600", "--array=1-130", "--crash-limit=never-restart")
    for host in hosts:
        served.start_worker(f"--hostname={host}", cpus=1)
        eventually(lambda: served.counts(job).get("running"))
        served.run("worker", "stop", "all")
    served.start_worker("--hostname=last", cpus=1)

    for _ in ("live", "from a snapshot"):
        assert [row[2] for row in parse_list(served.run("worker", "list").stdout)[1:]] == ["last"]
        listed = served.json("worker", "list", "--filter=offline")
        assert [worker["configuration"]["hostname"] for worker in listed] == hosts
        tasks = parse_list(served.run("task", "list", job).stdout)[1:]
        assert sorted(row[2] for row in tasks) == sorted(hosts)
        lanes = report(served)[1]["charts"]["timeline"]
        assert [lane["host"] for lane in lanes if any(lane["busy"]["cpus"])] == hosts
        served.run("submit", "--stdin", "--cpus=9", "true", input="x" * (4 << 20))
        served.run("job", "cancel", "last")
        served.run("job", "forget", "last")
        eventually(lambda: served.journal().stat().st_size < 1 << 20)
        served.end_server()
        served.start_server()


def test_the_page_updates_and_recovers_after_a_restart(staffed, browser):
    browser.open(start_dashboard(staffed).url, "No jobs yet")
    browser.evaluate("window.sameLoad = true")
    staffed.submit_script("until [ -e go ]; do sleep 0.1; done", "--name=sweep", "--array=1-5")
    eventually(lambda: browser.figure("Running") == "2")
    (worker,) = browser.rows("Workers")
    assert (worker["Host"], worker["Cpus in use"], worker["Lanes"]) == ("node1", "2/2", "1 up")

    staffed.end_server()
    browser.await_text("Reconnecting", "[role=alert]")
    assert browser.rows("Jobs")[0]["Name"] == "sweep"
    (staffed.work / "go").touch()
    staffed.start_server()
    eventually(lambda: browser.figure("Finished") == "5")
    assert browser.text("[role=alert]") == ""
    assert browser.evaluate("window.sameLoad")


def test_names_and_output_are_shown_as_text(staffed, browser):
    script = 'echo "$0"; echo "$0" >"$HQ_ERROR_FILENAME"; false'
    for name in (SCRIPT, HOSTILE):
        staffed.run("submit", "--wait", "--task-dir", "--name", name, "sh", "-c", script, name)
    url = start_dashboard(staffed).url
    for address in (report(staffed)[0], url):
        browser.open(address, SCRIPT)
        assert [row["Name"] for row in browser.rows("Jobs")] == [HOSTILE, SCRIPT]
        assert [row["Error"] for row in browser.rows("Recent failures")] == [HOSTILE, SCRIPT]
        assert browser.evaluate("document.querySelectorAll('main script, img').length") == 0
    browser.click(SCRIPT)
    browser.await_text("Job 1")
    browser.click("0")
    browser.await_text(SCRIPT, "[aria-label=stdout]")
    browser.driver.back()
    browser.await_text("Job 1")


def test_a_missing_token_and_a_foreign_host_are_refused(served, browser):
    served.submit("--name=secret", "true")
    url = start_dashboard(served).url
    bare, token = url.split("?token=")
    assert "secret" not in browser.open(bare, "token is missing")
    assert "secret" not in browser.open(url.replace("127.0.0.1", "rebound.example"), "host name")
    browser.open(url, "secret")
    requested = browser.evaluate(
        "performance.getEntriesByType('resource').map((each) => each.name)"
    )
    assert requested and all(each.startswith(f"{bare}data?") for each in requested)

    for wrong in ("", token[:-1], token + "0", "0" * len(token)):
        assert fetch(url, f"/data?token={wrong}")[0] == 403
    for host in ("localhost.example", "127.0.0.1.example:80", "192.0.2.1", ""):
        assert fetch(url, Host=host)[0] == 403
    for host in ("localhost:8000", "[::1]:9", socket.gethostname().upper()):
        assert fetch(url, Host=host)[0] == 200
    assert fetch(url, method="POST")[0] == 405
    assert fetch(url, f"/../access.json?token={token}")[0] == 404
    assert token not in start_dashboard(served).url


def test_charts_have_axes_and_values_in_both_schemes(cluster, browser):
    cluster.start_server()
    cluster.start_worker("--hostname=box", env=Gpus(cluster.base / "gpus", PROGRAM, 1).env)
    cluster.submit("--name=train", "--gpus=1", "sleep", "1000")
    night = ["--name=night", "--gpus=1", "--window=23:00-07:00", "true"]
    cluster.submit(*night, env=zone_where("20:00", 0))
    cluster.wait(cluster.submit("--array=1-3", "sleep", "0.55"))
    browser.open(start_dashboard(cluster).url, "Utilization")
    assert "Time (" in browser.evaluate(
        f'document.querySelector("{chart("Throughput")}").textContent'
    )
    assert re.search(r"finished, .* per \w+", browser.hover(chart("Throughput")))
    assert "cpus busy" in browser.hover(chart("Utilization"))
    colors = set()
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        colors.add(browser.evaluate("getComputedStyle(document.body).color"))
    assert len(colors) == 2

    browser.click("Jobs")
    browser.await_text("Task durations")
    assert re.search(
        r" to \d.*\n[1-3] finished", browser.hover(f"{chart('Task durations')} path.good")
    )
    browser.click("Workers")
    browser.await_text("Tasks on each worker")
    assert "Worker 1 on box" in browser.hover(f"{chart('Tasks on each worker')} path.track")
    browser.click("GPUs")
    browser.await_text("dashed boxes")
    assert "job 1 (train)" in browser.hover("rect.hue1")
    assert "job 2 (night)\nmay run 23:00-07:00" in browser.hover("rect.window")


def test_a_report_accounts_for_each_allocation(served, browser):
    install(served, scontrol="exit 1")
    for job, cpus in (("71", 1), ("72", 100)):
        flags = ["--manager=slurm", "--time-limit=1h", f"--resource=in{job}=sum(1)"]
        served.start_worker(*flags, cpus=cpus, env={"SLURM_JOB_ID": job})
    served.wait(served.submit("--resource=in72=1", "--cpus=36", "sleep", "1"))
    served.run("server", "stop")
    url, _ = report(served, journal=served.dir)
    browser.open(url, "Core-hours per allocation")
    big, small = browser.rows("Core-hours per allocation")
    assert (small["Allocation"], small["Used"], big["Allocation"]) == ("SLURM 71", "0", "SLURM 72")
    assert 0.01 <= float(big["Used"]) < float(big["Idle"])
    assert browser.figure("Core-hours used") == big["Used"]
    assert browser.evaluate("document.querySelectorAll('.chart').length") == 4
    assert browser.evaluate("performance.getEntriesByType('resource').length") == 0


def test_charts_outlast_forgetting_and_pruning(staffed):
    staffed.wait(staffed.submit_script("true", "--array=1-30"))
    staffed.run("job", "forget", "1")
    staffed.run("journal", "prune")
    pruned = report(staffed)[1]
    assert (pruned["figures"][0]["value"], len(pruned["sheets"][0]["rows"])) == ("30", 1)
    assert 0 < max(pruned["charts"]["busy"]["cpus"]) <= 2
    staffed.run("server", "restart")
    for charts in (data(start_dashboard(staffed).url)["charts"], report(staffed)[1]["charts"]):
        assert sum(charts["durations"]["finished"]) == 30
        assert sum(charts["busy"]["finished"]) == pytest.approx(30, abs=0.1)


def test_a_report_of_part_of_a_run(staffed):
    staffed.wait(staffed.submit("sleep", "3"))
    assert sum(report(staffed, "--end-time=2s")[1]["charts"]["busy"]["finished"]) == 0
    assert sum(
        report(staffed, "--start-time=2s")[1]["charts"]["busy"]["finished"]
    ) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("journal", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_journals_of_earlier_releases_have_charts(cluster, journal):
    found = report(cluster, journal=journal)[1]
    replayed = data(start_dashboard(cluster, "--port=0", "replay", journal).url)
    assert 0 < int(replayed["figures"][0]["value"]) <= int(found["figures"][0]["value"])
    assert sum(found["charts"]["busy"]["finished"]) == pytest.approx(
        int(found["figures"][0]["value"]), abs=0.1
    )


def test_a_worker_that_died_with_the_server_is_not_billed_for_the_outage(staffed):
    staffed.submit("--cpus=2", "sleep", "1000")
    eventually(lambda: staffed.counts(1) == {"running": 1})
    staffed.run("journal", "flush")
    staffed.end_server()
    staffed.worker.kill()
    died_at = time.time()
    staffed.start_server()
    eventually(
        lambda: staffed.worker_states() != ["RECONNECTING"] and staffed.counts(1) == {"waiting": 1}
    )
    staffed.run("journal", "flush")
    (lane,) = report(staffed)[1]["charts"]["timeline"]
    assert lane["joined"] <= lane["left"] <= 1000 * died_at


def test_a_report_of_a_damaged_journal_says_so(cluster, browser):
    stored = bytearray(STORED[0].read_bytes())
    stored[300:340] = bytes(40)
    (cluster.work / "damaged").write_bytes(stored)
    browser.open(report(cluster, journal="damaged")[0], "journal is damaged")


def test_the_answer_does_not_grow_with_the_tasks(served):
    url = start_dashboard(served).url
    sizes = []
    for tasks in (1000, 10_000_000):
        job = served.submit(f"--array=1-{tasks}", "true")
        sizes.append(len(json.dumps(data(url, f"open={job}")["sheets"])))
    assert sizes[1] < 1.01 * sizes[0]


def test_bad_use_is_explained_and_destroys_nothing(served):
    def error(*args):
        return served.run(*args, status=1).stderr

    journal = served.journal()
    (served.work / "empty").touch()
    (served.work / "text").write_text("This is not what a server writes.\n")
    assert "would replace it" in error("journal", "report", journal, journal)
    assert "holds no run" in error("journal", "report", "empty", "out.html")
    assert "journal" in error("journal", "report", "text", "out.html")
    assert "less than --start-time" in error(
        "journal", "report", journal, "out.html", "--start-time=1h"
    )
    assert "cannot write" in error("journal", "report", journal, "none/out.html")
    assert not (served.work / "out.html").exists()

    dashboard = start_dashboard(served)
    address = urlsplit(dashboard.url)
    assert "another --port" in error("dashboard", "--web", f"--port={address.port}")
    assert fetch(dashboard.url, f"/data?{address.query}&open=4") == (404, "job 4 does not exist")
    with socket.create_connection(("127.0.0.1", address.port)) as stalled:
        stalled.sendall(b"GET / HT")
        assert data(dashboard.url)["isLive"]
    dashboard.send_signal(signal.SIGINT)
    assert dashboard.wait(30) == 0


def test_stored_charts_open_whole(cluster):
    fixture = ROOT / "tests/fixtures/format-4-charts"
    for name in ("journal", "snapshot"):
        found = report(cluster, journal=fixture / name)[1]
        durations = found["charts"]["durations"]
        assert durations["finished"][durations["bounds"].index(2000)] == 4  # Of a forgotten job.
        assert [each["who"] for each in found["cards"][0]["tenures"]] == ["job 2 (train)"]
        assert found["sheets"][2]["rows"][0]["opens"] == "3.1"
