"""hmmlearn's view of a fit's progress."""

from collections import deque

USUAL_TOL = 1e-2  # hmmlearn's; monitors that were written for it compute with `tol`


class ConvergenceMonitor:
    """The record in an HMM's `monitor_`.

    Assign an instance, or one of a subclass, to `monitor_`, and its `converged` can end the fit.

    Attributes
    ----------
    history : deque
        The objective at each iteration.
    iter : int
        The iterations done.
    """

    def __init__(self, tol: float | None, n_iter: int, verbose: bool) -> None:
        self.tol = USUAL_TOL if tol is None else tol
        self.n_iter, self.verbose = n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0
        self._has_converged: bool | None = None  # the fit's own verdict, in a mere record

    def report(self, log_prob: float) -> None:
        """Record an iteration."""
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        """Whether the fit converged. Running out of iterations is not convergence."""
        if self._has_converged is not None:
            return self._has_converged
        return len(self.history) > 1 and abs(self.history[-1] - self.history[-2]) < self.tol

    def __repr__(self) -> str:
        return f"{type(self).__name__}(iter={self.iter}, converged={self.converged})"
