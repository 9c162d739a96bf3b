"""A progress bar on stderr."""

import sys
import time

WIDTH = 40


class ProgressBar:
    """It redraws itself on a terminal. Elsewhere, a log gets a line now and then."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._interval = 0.1 if self._is_live else 30
        self._draw_at = time.monotonic() + (0 if self._is_live else self._interval)
        self._counts = (0, 0, 0)

    def show(self, ended: int, failed: int, total: int) -> None:
        self._counts = (ended, failed, total)
        if time.monotonic() >= self._draw_at:
            self._draw_at = time.monotonic() + self._interval
            self._draw("" if self._is_live else "\n")

    def close(self) -> None:
        self._draw("\n")

    def _draw(self, end: str) -> None:
        ended, failed, total = self._counts
        bar = "#" * (WIDTH * ended // total if total else WIDTH)
        line = f"[{bar:.<{WIDTH}}] {ended}/{total} {self._noun}"
        line += f", {failed} failed" if failed else ""
        print("\r" * self._is_live + line, end=end, file=sys.stderr, flush=True)
