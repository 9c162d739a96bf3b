"""Runs programs and Python functions on a Towline cluster. The manual's Python page has more."""

from . import _native
from ._native import TowlineError
from .client import Client
from .cluster import LocalCluster
from .executor import BrokenExecutor, CallFailed, Executor
from .job import Job

__all__ = [
    "BrokenExecutor",
    "CallFailed",
    "Client",
    "Executor",
    "Job",
    "LocalCluster",
    "TowlineError",
    "get_version",
]
__version__ = _native.VERSION


def get_version() -> str:
    return __version__
