"""Exact inference across the cuts between a long sequence's segments.

Given the distributions of the state at the cuts, the segments can be processed in parallel and in
bounded memory. Those distributions are unknown at first, and so are guessed. Most chains soon
forget their past, so a short window beside each cut is enough. For a chain that forgets slowly and
has few states, the guess comes from each segment's transfer matrix (the product of its steps).

The pass over all segments then checks each guess to rounding. Where one fails, segments are redone
in order until both sides agree, so the result is exact. If a chain never forgets, such as a
left-to-right one, its segments are simply processed in order.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .segments import (
    AFTER,
    BEFORE,
    CUT,
    ENDING,
    FIRST,
    LENGTH,
    LONGEST_SEGMENT,
    N_PARTS,
    OPEN,
    SEQUENCE,
    Division,
    longest_first,
)

FORWARD, BACKWARD = range(2)
LOG_LIKELIHOOD, N_DOUBTFUL, COUNTS = range(3)  # where these are in the kernel's totals

FIRST_WINDOW = 12  # frames
AGREEMENT: dict[type, float] = {np.float32: 2e-5, np.float64: 1e-12}


class Outcome(NamedTuple):
    """The kernel's totals, and each segment's log-likelihood and row of the table."""

    totals: np.ndarray
    segment_scores: np.ndarray
    segments: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """Each sequence's log-likelihood."""
        return np.bincount(self.segments[:, SEQUENCE], self.segment_scores)


class Cuts:
    """The distributions at the cuts: the filtered ones as logarithms, and the smoothed ones.

    Parameters
    ----------
    division : Division
        Of n segments. Row n of the distributions belongs to no cut, and starts out uniform.
    n_states : int
    least_transition : float
        A lower bound on the probability of going from any state to any other.
    dtype : type
    run : callable
        Takes segments, whether to go back, whether the outputs are wanted, the distributions to
        assume, and where to write those that it finds.
    transfer : callable or None
        Fills in the distributions from the segments' transfer matrices.
    """

    found: np.ndarray  # by the latest run, to compare with what was assumed

    def __init__(
        self,
        division: Division,
        n_states: int,
        least_transition: float,
        dtype: type,
        run: Callable[..., Outcome],
        transfer: Callable[[np.ndarray], None] | None,
    ) -> None:
        self.division, self.segments, self.inner = division, division.segments, division.inner
        self.run, self.transfer, self.tolerance = run, transfer, AGREEMENT[dtype]
        # A filtered probability counts for nothing if it is far below every transition's. But
        # where there are zeros, even a state that is all but ruled out may come back.
        least = self.tolerance**2 * least_transition
        self.least_log = math.log(least) if least else -1e300
        self.assumed = np.empty((2, len(self.segments) + 1, n_states))
        self.assumed[FORWARD], self.assumed[BACKWARD] = -math.log(n_states), 1 / n_states

    def sweep(self, goes_back: bool) -> Outcome:
        """Take each sequence's segments one after another, forward and then back."""
        known, sequence = self.assumed, self.segments[:, SEQUENCE]
        position = np.arange(len(sequence)) - np.searchsorted(sequence, sequence)
        order = np.lexsort((-self.segments[:, LENGTH], position))
        rounds = np.split(self.segments[order], np.cumsum(np.bincount(position))[:-1])
        for segments in rounds[:-1] if goes_back else ():
            self.run(segments[segments[:, ENDING] == CUT], False, False, known, known)
        totals, scores, taken = 0, [], []
        for segments in reversed(rounds) if goes_back else rounds:
            outcome = self.run(segments, goes_back, True, known, known)
            totals += outcome.totals
            scores.append(outcome.segment_scores)
            taken.append(segments)
            if goes_back:
                known[BACKWARD, segments[:, BEFORE]] = _unweighted(
                    known[BACKWARD, segments[:, BEFORE]]
                )
        return Outcome(np.asarray(totals), np.concatenate(scores), np.concatenate(taken))

    def speculate(self, goes_back: bool) -> Outcome:
        """Guess the distributions, take all segments at once, and repeat until the guesses hold."""
        self.found = self.assumed.copy()
        for direction in (FORWARD, BACKWARD)[: 1 + goes_back]:
            unsettled = self._guess(direction)
            if self.transfer and self._is_transfer_cheaper(unsettled):
                self.transfer(self.assumed)
                break
            self._propagate(direction, unsettled)
        while True:
            outcome = self.run(self.division.ordered, goes_back, True, self.assumed, self.found)
            if outcome.totals[N_DOUBTFUL] or self._verify(goes_back):
                return outcome

    def _guess(self, direction: int) -> np.ndarray:
        """Widen a window beside each cut until that changes nothing. Return the cuts left over."""
        pending, width, shortest = self.inner, FIRST_WINDOW, self.division.shortest
        if self.transfer and shortest < LONGEST_SEGMENT / 2:  # windows would cost as much
            return pending
        while len(pending) and (5 if self.transfer else 2) * width <= shortest:
            windows = self.segments[pending + direction]  # before each cut or, going back, after
            if direction == FORWARD:
                windows[:, FIRST] += windows[:, LENGTH] - width
                windows[:, BEFORE] = len(self.segments)
            else:
                windows[:, AFTER] = -1
            windows[:, LENGTH], windows[:, ENDING] = width, OPEN
            self.run(windows, direction == BACKWARD, False, self.assumed, self.found)
            changed = self._adopt(direction, pending, also_agreeing=True)
            if width > FIRST_WINDOW:  # the first window has no earlier one to agree with
                pending = changed
            width *= 3
        return pending

    def _is_transfer_cheaper(self, unsettled: np.ndarray) -> bool:
        """Return whether transfer matrices for all segments beat propagating from these cuts.

        Costs are in forward passes over a segment. A run of r neighbouring cuts may take r rounds,
        each of which takes as long as if it filled one thread's lanes.
        """
        if not len(unsettled):
            return False
        ends = np.flatnonzero(np.diff(unsettled) > 1)
        runs = np.diff(ends, prepend=-1, append=len(unsettled) - 1)
        propagation = (runs * (runs + 1) / 2).sum() + runs.max() * N_PARTS / 2
        return propagation > len(self.segments) * self.assumed.shape[2] / 2

    def _verify(self, goes_back: bool) -> bool:
        """After a pass over all segments, return whether the guesses held. If not, correct them."""
        found, assumed = (
            np.maximum(cuts[: 1 + goes_back].take(self.inner, axis=1), self.least_log)
            for cuts in (self.found, self.assumed)
        )
        errors = abs(found - assumed)
        errors[BACKWARD:] /= self._leeway(assumed[BACKWARD:])
        if np.count_nonzero(errors <= self.tolerance) == errors.size:  # the usual case, quickly
            return True
        for direction in (FORWARD, BACKWARD)[: 1 + goes_back]:
            if len(changed := self._adopt(direction, self.inner)):
                self._propagate(direction, self._downstream(direction, changed))
                return False
        return True

    def _leeway(self, smoothed: np.ndarray) -> np.ndarray:
        """Return a factor for the tolerance, small for rare states, whose counts errors spoil."""
        return np.sqrt(smoothed) + self.tolerance

    def _propagate(self, direction: int, pending: np.ndarray) -> None:
        """Recompute cuts from whole segments, following each change for as long as it lasts."""
        while len(pending):
            # Cuts far downstream would only be recomputed again, so take the first few.
            queue = pending if direction == FORWARD else pending[::-1]
            now, later = queue[:N_PARTS], queue[N_PARTS:]
            self.run(
                longest_first(self.segments[now + direction]),
                direction == BACKWARD,
                False,
                self.assumed,
                self.found,
            )
            changed = self._downstream(direction, self._adopt(direction, now))
            pending = np.union1d(later, changed)

    def _downstream(self, direction: int, cuts: np.ndarray) -> np.ndarray:
        """Return the cuts that are computed from these."""
        following = cuts + (1 if direction == FORWARD else -1)
        return following[self.segments[following, ENDING] == CUT]

    def _adopt(self, direction: int, cuts: np.ndarray, also_agreeing: bool = False) -> np.ndarray:
        """Accept the distributions found at these cuts, and return the cuts that changed."""
        old, new = self.assumed[direction, cuts], self.found[direction, cuts]
        with np.errstate(invalid="ignore"):
            if direction == BACKWARD:
                new = np.fmax(_unweighted(new), 0)  # NaN, where a sequence is impossible
                agrees = abs(new - old) <= self.tolerance * self._leeway(old)
            else:
                a, b = np.maximum(new, self.least_log), np.maximum(old, self.least_log)
                agrees = abs(a - b) <= self.tolerance * (1 - 0.1 * np.maximum(a, b))
        has_changed = ~agrees.all(axis=1)
        taken = slice(None) if also_agreeing else has_changed
        self.assumed[direction, cuts[taken]] = new[taken]
        return cuts[has_changed]


def _unweighted(smoothed: np.ndarray) -> np.ndarray:
    """Take a sequence's weight back out of its smoothed distributions."""
    return smoothed / np.maximum(smoothed.sum(axis=1, keepdims=True), 1e-300)
