"""SQUAREM (Varadhan and Roland, 2008): extrapolate along two EM steps."""

import numpy as np

from .model import Model

STRETCH = 4.0  # by which the longest allowed leap grows when it works, and shrinks when it fails


class Accelerator:
    """Proposes a leap after every two plain steps. The loop decides whether it stands."""

    def __init__(self) -> None:
        self.trail: list[Model] = []
        self.longest = STRETCH
        self.length = 1.0

    def propose(self, model: Model) -> Model | None:
        """Take note of the model that the loop is about to evaluate, and perhaps offer a better."""
        self.trail.append(model)
        if len(self.trail) < 3:
            return None
        first, second, third = (step.to_vector(model) for step in self.trail)
        self.trail = [model]
        if first is None or second is None or third is None:
            return None
        velocity = second - first
        change = third - second - velocity
        # Not `@`: BLAS would wake threads that then compete with the kernels.
        speed, bend = np.einsum("i,i", velocity, velocity), np.einsum("i,i", change, change)
        if not speed > 1.2 * bend:
            return None
        self.length = self.longest if speed > bend * self.longest**2 else (speed / bend) ** 0.5
        with np.errstate(all="ignore"):
            leap = model.from_vector(first + self.length * (2 * velocity + self.length * change))
        if leap is None:
            self.reject()
        return leap

    def accept(self, trail: list[Model]) -> None:
        """Start afresh from the plain steps taken since the leap."""
        self.trail = trail
        if self.length == self.longest:
            self.longest *= STRETCH

    def reject(self) -> None:
        """Be more careful next time."""
        self.longest = max(self.length / STRETCH, 2.0)
