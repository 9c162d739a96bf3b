"""The line of Python with which a worker starts an interpreter for us."""

import sys


def bootstrap(module: str, function: str) -> str:
    """It checks the version before any import, since pickled code suits only its own."""
    major, minor = sys.version_info[:2]
    complaint = f"this worker has Python %d.%d, but the function needs {major}.{minor}"
    return (
        "import sys; v = sys.version_info[:2]; "
        f"v == ({major}, {minor}) or sys.exit('{complaint}; install that there' % v); "
        f"from {module} import {function}; {function}()"
    )
