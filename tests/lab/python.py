"""The Python package as it is built, without being installed."""

import sys

from lab.cluster import ROOT


def import_paths():
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    return [
        str(ROOT / "build/release/python"),
        str(ROOT / "build/python/lib" / version / "site-packages"),
    ]
