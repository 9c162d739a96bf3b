"""Draws a job's graph."""

from pathlib import Path

from ._program import AnyPath
from .job import Job


def visualize_job(job: Job, path: AnyPath) -> None:
    """Writes a file in Graphviz's DOT language."""
    lines = ["digraph job {"]
    for task in job.tasks:
        label = task.label.replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'  {task.task_id} [label="{label}"];')
        lines.extend(f"  {dep.task_id} -> {task.task_id};" for dep in task.dependencies)
    Path(path).write_text("\n".join([*lines, "}\n"]), encoding="utf-8")
