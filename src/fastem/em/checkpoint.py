"""Checkpoints, from which a fit that was killed goes on to the same bits."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..storage.files import FilePath, Storable, digest, load
from .loop import Run

PATIENCE = 10  # a fit works this many times as long as a save took, before it saves again


def _changed_defaults() -> list[tuple[str, str, str]]:
    """Return settings, with the digests of a former default and of the present one.

    A program that left them alone can still resume. Its run goes on under the prior that it had.
    """
    return [("startprob_prior", digest(1.0), digest(None))]


class FitState(Storable):
    """What a checkpoint's file holds.

    Attributes
    ----------
    description : dict
        A digest of each setting, of any given start, and of the data.
    attempt : int
        Which of `n_init` fits is under way.
    run, best : dict or None
        The records of that one, and of the best before it.
    rng : numpy.random.Generator or None
    """

    def __init__(
        self,
        description: dict[str, str],
        attempt: int = 0,
        run: dict[str, Any] | None = None,
        best: dict[str, Any] | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.description, self.attempt, self.rng = description, attempt, rng
        self.run, self.best = run, best


class Checkpoint:
    """Keeps one fit's state in a file, and never overwrites anything else.

    A setting that is newer than the file is taken to have had its digest in `defaults`.
    """

    def __init__(
        self, path: FilePath, description: dict[str, str], defaults: dict[str, str]
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be the path of a file, not {path!r}.")
        self.path, self.description, self.due = path, description, 0.0
        is_there = os.path.exists(path) and os.path.getsize(path) > 0
        self.found = load(path) if is_there else None
        if is_there and not isinstance(self.found, FitState):
            raise self._refusal(f"It holds a {type(self.found).__name__}, not a checkpoint.")
        if self.found is None or self.found.run is None:
            self.found = None
            FitState(description).save(path)  # a bad path should show before the work
            return
        for name, value in description.items():
            then = self.found.description.get(name, defaults.get(name))
            if then != value and (name, then, value) not in _changed_defaults():
                raise self._refusal(f"It is from another fit, which differs in {name}.")

    def _refusal(self, reason: object) -> ValueError:
        return ValueError(
            f"Cannot resume from {os.fspath(self.path)!r}. {reason} To start afresh, delete it "
            "or choose another path."
        )

    def resume(
        self, data_for: Callable[[Any], Any], rng: np.random.Generator, max_iter: int
    ) -> tuple[int, Run | None, Run | None]:
        """Return the saved attempt, its run and the best before it, and put `rng` as it was."""
        state, self.found = self.found, None
        if state is None:
            return 0, None, None
        if (n_done := len(state.run["history"])) > max_iter:
            raise self._refusal(f"It is {n_done} iterations on, but only {max_iter} are allowed.")
        try:
            run, best = (
                record and Run.resumed(record, data_for(record["origin"]))
                for record in (state.run, state.best)
            )
        except ValueError as error:
            raise self._refusal(error) from None
        rng.bit_generator.state = state.rng.bit_generator.state
        return state.attempt, run, best

    def note(
        self, attempt: int, run: Run, best: Run | None, rng: np.random.Generator, is_last: bool
    ) -> None:
        """Save after an iteration, unless saving would then take much of the fit's time."""
        if is_last or run.converged or time.monotonic() >= self.due:
            started = time.monotonic()
            records = run.record(), best.record() if best else None
            FitState(self.description, attempt, *records, rng).save(self.path)
            self.due = time.monotonic() + PATIENCE * (time.monotonic() - started)
