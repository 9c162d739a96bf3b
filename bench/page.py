"""docs/performance.md: the rows of each part, the line on the machine, and the chart."""

import os
import platform
import re
import subprocess
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from report import Row

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGE = DOCS / "performance.md"
MACHINE_LINE = re.compile(r"^The machine: .*$", re.MULTILINE)
LEAD_LINE = re.compile(r"\| ([^|]+): speed as a ratio to ([^|]+) \| \**([\d.]+)")
AHEAD, BEHIND = "#2a78b5", "#c9562c"


def describe_machine(directory: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = model[1] if model else platform.machine()
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    kernel = ".".join(platform.release().split(".")[:2])
    mounts = subprocess.check_output(["findmnt", "-no", "FSTYPE", "-T", directory], text=True)
    cores = len(os.sched_getaffinity(0))
    return f"The machine: {cores} cores of {cpu}, {system}, Linux {kernel}, {mounts.split()[-1]}."


def line_of(part: str, row: Row) -> str:
    result = row.result if row.is_met else f"**{row.result}**"
    cells = (f"`{part}`" if part else "", row.measure, result, row.target)
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"


def is_about(machine: str) -> bool:
    return machine in MACHINE_LINE.findall(PAGE.read_text())


def write(parts: dict[str, list[Row]], machine: str) -> None:
    """A part's rows are the one that begins with its name, and those under it that have none."""
    text = MACHINE_LINE.sub(machine, PAGE.read_text())
    for part, rows in parts.items():
        old = re.search(rf"^\| `{part}` \|.*\n(\| \|.*\n)*", text, re.MULTILINE)
        if not old:
            raise LookupError(f"{PAGE} has no row for `{part}`; add one where its rows belong")
        lines = (line_of(part if row is rows[0] else "", row) for row in rows)
        text = text[: old.start()] + "".join(lines) + text[old.end() :]
    PAGE.write_text(text)
    draw_leads(text)


def draw_leads(text: str) -> None:
    leads = LEAD_LINE.findall(text)[::-1]
    values = [float(value) for _, _, value in leads]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "towline", "font.size": 9})
    figure = Figure(figsize=(8, 0.8 + 0.24 * len(leads)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Towline's speed, as a ratio to the peer's")
    bars = axes.barh(
        [f"{what}, beside {peer}".replace("`", "") for what, peer, _ in leads],
        [value - 1 for value in values],
        left=1,
        color=[AHEAD if value >= 1 else BEHIND for value in values],
    )
    axes.bar_label(bars, [f"{value:.{0 if value >= 10 else 2}f}" for value in values], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(min(values) / 3, max(values) * 3)
    axes.tick_params(axis="y", length=0)
    axes.margins(y=0.01)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})
