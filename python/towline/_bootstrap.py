"""The line of Python with which a worker starts an interpreter, and where it imports from."""

import os
import sys
from pathlib import Path


def bootstrap(module: str, function: str) -> str:
    """It checks the version before any import, since pickled code suits only its own."""
    major, minor = sys.version_info[:2]
    complaint = f"this worker has Python %d.%d, but the function needs {major}.{minor}"
    # As after `pip install --target`, which the worker's Python knows nothing of.
    fallback = [each for each in import_path() if each == str(Path(__file__).parents[1])]
    return (
        "import sys; v = sys.version_info[:2]; "
        f"v == ({major}, {minor}) or sys.exit('{complaint}; install that there' % v); "
        "sys.path.sort(key=lambda each: not each); "  # The working directory must shadow nothing.
        f"sys.path += {fallback[:1]!a}; "
        f"from {module} import {function}; {function}()"
    )


def import_path() -> list[str]:
    """Ours, but for this Python's own libraries, since the worker's has its own."""
    own = tuple(
        os.path.join(prefix, libraries, "")
        for prefix in (sys.prefix, sys.base_prefix)
        for libraries in ("lib", "lib64")
    )
    return [each for each in map(os.path.abspath, sys.path) if not each.startswith(own)]


def adopt_import_path(path: list[str]) -> None:
    sys.path[:] = path + [each for each in sys.path if each not in path]
