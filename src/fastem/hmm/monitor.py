"""hmmlearn's view of a fit's progress."""

from collections import deque


class ConvergenceMonitor:
    """The record in an HMM's `monitor_`.

    Assign an instance of a subclass to `monitor_`, and its `converged` can also end the fit.

    Attributes
    ----------
    history : deque
        The objective at each iteration.
    iter : int
        The iterations done.
    """

    def __init__(self, tol: float | None, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0
        self._has_converged = False

    def report(self, log_prob: float) -> None:
        """Record an iteration."""
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        """Whether the fit converged. Running out of iterations is not convergence."""
        return self._has_converged

    def __repr__(self) -> str:
        return f"{type(self).__name__}(iter={self.iter}, converged={self.converged})"
