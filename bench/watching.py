"""The web page and the report, after a million tasks."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.chromium import start_chromium
from report import Row, at_most, seconds_for, spread
from testbed import testbed

WORKERS = 1000
JOBS = 250
TASKS = 1_000_000
VIEWS = ("overview", "jobs", "workers")
# From the start of the navigation until a frame with a chart has been painted.
AWAIT_CHART = """
const done = arguments[0];
const look = () => document.querySelector(".chart path")
  ? requestAnimationFrame(() => setTimeout(() => done(performance.now())))
  : setTimeout(look, 2);
look();
"""


def load_ms(browser: Any, url: str) -> float:
    browser.get("about:blank")
    browser.get(url)
    return float(browser.execute_async_script(AWAIT_CHART))


def watching(program: Path, rounds: int) -> Iterator[Row]:
    with testbed(program) as bed:
        for _ in range(JOBS):
            bed.run("submit", f"--array=1-{TASKS // JOBS}", "true")
        bed.add_fleet(WORKERS, 2)
        bed.run("job", "wait", "all")
        bed.require_success()

        report = bed.directory / "report.html"
        journal = str(bed.directory / "hq-current/journal")
        seconds = seconds_for(lambda: bed.run("journal", "report", journal, str(report)))
        megabytes = report.stat().st_size / 1e6
        command = bed.command("dashboard", "--web")
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server,
            contextlib.ExitStack() as stack,
        ):
            stack.callback(server.terminate)
            browser = stack.enter_context(start_chromium())
            browser.set_window_size(1280, 900)
            assert server.stdout is not None
            url = server.stdout.readline().decode().strip()
            loads = {
                view: [load_ms(browser, f"{url}#tab={view}") for _ in range(rounds)]
                for view in VIEWS
            }
            report_loads = [load_ms(browser, report.as_uri()) for _ in range(rounds)]

    for view, times in loads.items():
        yield at_most(f"Loading the {view} page, ms", times, 1000, ".0f")
    yield at_most("Size of the report, MB", [megabytes], 5)
    yield Row("Writing it, s", f"{seconds:.1f}")
    yield Row("Loading it, ms", spread(report_loads, ".0f"))
