"""Telling the user how a fit is going."""

import sys
import time
from contextvars import ContextVar
from typing import Any

from .loop import Run

BAR_DELAY = 2.0  # seconds before a fit counts as long


_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)


def note_search() -> None:
    """Note a step in the search for a start, for the bar of whichever fit is under way."""
    if progress := _current.get():
        progress._show(0, "choosing a start")


class Progress:
    """A bar once a fit has taken a while, and a line per `interval` iterations if that is not 0.

    `show_bar` None shows the bar only on a terminal or in a notebook.
    """

    def __init__(self, name: str, show_bar: bool | None, interval: int, n_iter: int | None) -> None:
        self.name, self.show_bar, self.interval, self.n_iter = name, show_bar, interval, n_iter
        self.started = time.monotonic()
        self.bar: Any = None

    def __enter__(self) -> "Progress":
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if self.bar is not None:
            self.bar.close()

    def iterated(self, run: Run) -> None:
        """Note an iteration."""
        history = run.history
        if not self.interval:
            self._show(len(history), "objective {:.6g}", history[-1])
        elif len(history) % self.interval == 0 or run.converged:
            gain = f", gain {history[-1] - history[-2]:.3g}" if len(history) > 1 else ""
            print(f"Iteration {len(history)}: objective {history[-1]:.6f}{gain}", file=sys.stderr)

    def _show(self, iteration: int, status: str, *values: float) -> None:
        if self.bar is None:
            if self.show_bar is False or time.monotonic() - self.started < BAR_DELAY:
                return
            from tqdm import tqdm  # slow to import, and most fits are over before it is needed

            is_wanted = self.show_bar or "ipykernel" in sys.modules
            self.bar = tqdm(
                desc=self.name,
                total=self.n_iter,
                initial=iteration,
                miniters=0,
                disable=False if is_wanted else None,
            )
        self.bar.set_postfix_str(status.format(*values), refresh=False)
        self.bar.update(iteration - self.bar.n)
