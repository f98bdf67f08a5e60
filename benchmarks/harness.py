"""Timing, and the table."""

import time
from typing import NamedTuple
from unittest import mock

import numpy as np
from hmmlearn.base import _AbstractHMM
from sklearn.mixture._base import BaseMixture

SEEDS = range(3)  # of which the worst counts


class Row(NamedTuple):
    name: str
    work: str
    precision: str
    ours: float
    peer: float
    floor: float | None = None
    goal: float | None = None

    def __str__(self):
        ratio = self.peer / self.ours
        short = [
            name
            for name in ("floor", "goal")
            if getattr(self, name) and ratio < getattr(self, name)
        ]
        targets = " | ".join(f"{target:g}x" if target else "" for target in (self.floor, self.goal))
        return (
            f"| {self.name} | {self.work} | {self.precision} | {self.ours * 1e3:.3g} | "
            f"{float(f'{self.peer * 1e3:.3g}'):g} | {ratio:.1f}x | {targets} | "
            f"{f'below {short[0]}' if short else ''} |"
        )


HEADER = (
    "| Row | Work | Type | fastem, ms | Peer, ms | Ratio | Floor | Goal | |\n" + "|---" * 9 + "|"
)


def worst(rows):
    return min(rows, key=lambda row: row.peer / row.ours)


def best_time(job, seconds=0.7):
    """Return the least time that the job takes, over as many runs as fit in `seconds`."""
    time.sleep(0.15)  # lets the other library's threads stop spinning
    best, deadline = np.inf, time.perf_counter() + seconds
    while best == np.inf or time.perf_counter() < deadline:
        started = time.perf_counter()
        job()
        best = min(best, time.perf_counter() - started)
    return best


def our_iteration(fit, seconds=0.7):
    """Time an iteration as a tenth of a whole ten-iteration fit, validation included."""
    fit(1)
    return best_time(lambda: fit(10), seconds) / 10


def peer_iteration(fit, seconds=1.0):
    """Time an iteration as the least gap between two E-steps, which leaves out the set-up."""
    gaps, stamps = [], []

    def stamped(owner, name):
        original = getattr(owner, name)

        def e_step(*args, **kwargs):
            stamps.append(time.perf_counter())
            return original(*args, **kwargs)

        return mock.patch.object(owner, name, e_step)

    def job():
        stamps.clear()
        fit(3)
        gaps.extend(np.diff(stamps))

    with stamped(BaseMixture, "_e_step"), stamped(_AbstractHMM, "_do_estep"):
        best_time(job, seconds)
    return min(gaps)


def check_agreement(ours, theirs, scale, dtype):
    """Fail unless two results agree to the working precision, in units of `scale`."""
    error = np.max(np.abs(ours - theirs) / scale)
    if not error < (2e-2 if dtype == np.float32 else 1e-7):
        raise AssertionError(f"fastem and its peer differ by {error:.3g}")
