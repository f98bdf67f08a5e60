"""Anderson acceleration (Walker and Ni, 2011): the mix of recent steps that would move least."""

import contextlib
from collections import deque
from typing import Any

import numpy as np

from .._core import kernels
from ..data.memory import require_memory
from ..exceptions import CollapseError
from ..storage.files import Storable
from .model import Model

FIRST_REACH = 8.0  # the longest extrapolation, in plain steps; it adapts
SHORTEST = 0.05  # of a plain step; a shorter extrapolation is not worth making
SLOW = 0.3  # while each gain is under this share of the one before, plain EM needs no help
N_REMEMBERED = 4  # changes from one step to the next, in the mixer's ring


class Accelerator(Storable):
    """Proposes an extrapolation beyond each plain step. The loop decides whether it stands.

    It can be saved only if it `is_recorded`, which keeps the last steps a second time.
    """

    steps: deque[tuple[np.ndarray, np.ndarray]]
    n_steps: int
    reference: Model | None  # whose scales the vectors are in
    point: np.ndarray | None  # where the latest step started
    mixer: Any
    reach: float
    length: float

    def __init__(self, is_recorded: bool = False) -> None:
        self.steps = deque(maxlen=N_REMEMBERED + 1 if is_recorded else 0)
        self.n_steps, self.reference, self.point, self.mixer = 0, None, None, None
        self.reach, self.length = FIRST_REACH, 0.0

    def propose(self, model: Model, history: list[float]) -> Model | None:
        """Take note of the model that the loop is about to evaluate, and perhaps offer a better."""
        if self.reference is None:
            if len(history) > 2 and history[-1] - history[-2] > SLOW * (history[-2] - history[-3]):
                self._restart(model)
            return None
        start, self.point = self.point, model.to_vector(self.reference)
        if start is None or self.point is None:
            return None
        self.steps.append(step := (_flat(start), _flat(self.point)))
        self.n_steps += 1
        point, self.length = self.mixer.extrapolate(*step, self.reach)
        if not SHORTEST < self.length < np.inf:
            return None
        self.point = point
        proposal = None
        with np.errstate(all="ignore"), contextlib.suppress(CollapseError):
            proposal = self.reference.from_vector(point)
        if proposal is None:
            self.reject(model)
        return proposal

    def accept(self) -> None:
        """Allow a longer extrapolation, if this one was held back."""
        if self.length > self.reach:
            self.reach *= 2

    def reject(self, model: Model) -> None:
        """Start afresh from the plain step, and be more careful."""
        self.reach = max(1.0, min(self.reach, self.length) / 4)
        self._restart(model)

    def _restart(self, model: Model) -> None:
        self.reference, self.point = model, model.to_vector(model)
        self.steps.clear()
        self.n_steps = 0
        if self.point is not None:
            if self.mixer is None:
                n_vectors = 2 * (N_REMEMBERED + 2 + (self.steps.maxlen or 0))
                require_memory(8 * n_vectors * np.size(self.point), "Accelerating this fit")
            self.mixer = kernels().Anderson(np.size(self.point))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"mixer": None, "steps": list(self.steps)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Replay the last steps, so that each lands where it was in the mixer's ring."""
        steps = state.get("steps", [])
        vars(self).update(vars(Accelerator()) | state, steps=deque(steps, N_REMEMBERED + 1))
        if self.point is not None:
            self.mixer = kernels().Anderson(np.size(self.point))
            for step in steps[:1] * ((self.n_steps - len(steps)) % N_REMEMBERED) + steps:
                self.mixer.extrapolate(*step, self.reach)


def _flat(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector, np.float64).ravel()
