"""Progress reporting. A callback cancels the work by raising `errors.Cancelled`."""

import sys
import time
from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done, 0 to 1, and a few words on the current step."""


def silent(fraction: float, step: str) -> None:
    """The callback that shows nothing."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """Return the callback for a step that covers `start` to `stop` of the whole."""
    return lambda fraction, step: progress(start + fraction * (stop - start), step)


class ProgressBar:
    """A callback and context manager that draws one line on standard error, if that is a terminal."""

    WIDTH = 24

    def __init__(self) -> None:
        self._visible = sys.stderr.isatty()
        self._started = time.monotonic()
        self._drawn = 0.0
        self._length = 0

    def __call__(self, fraction: float, step: str) -> None:
        now = time.monotonic()
        if not self._visible or now - self._drawn < 0.1:
            return
        self._drawn = now
        elapsed = now - self._started
        line = f"[{'#' * round(fraction * self.WIDTH):<{self.WIDTH}}] {fraction:4.0%} {step}"
        if elapsed > 5 and fraction > 0:
            minutes, seconds = divmod(round(elapsed * (1 - fraction) / fraction), 60)
            line += f", {minutes}:{seconds:02d} left"
        print(f"\r{line:<{self._length}}", end="", file=sys.stderr, flush=True)
        self._length = len(line)

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._length:
            print(f"\r{'':<{self._length}}\r", end="", file=sys.stderr, flush=True)
