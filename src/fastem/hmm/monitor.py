"""The convergence monitor of hmmlearn's interface."""

from collections import deque

USUAL_TOL = 1e-2  # hmmlearn's default; subclasses written for it need `tol` to be a number


class ConvergenceMonitor:
    """The convergence record in an HMM's `monitor_`, as in hmmlearn.

    For a stopping rule of your own, override `converged` in a subclass, and assign an instance to
    `monitor_` before the fit.

    Parameters
    ----------
    tol : float or None
        `converged` is True once the objective changes by less than this. None means 0.01.
    n_iter : int
        The maximum number of iterations. It is only stored, for subclasses to use.
    verbose : bool
        It is only stored, for subclasses to use.

    Attributes
    ----------
    history : deque
        The objective at each iteration.
    iter : int
        The number of iterations so far.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 10, 0], 50))
    >>> fastem.GaussianHMM(2, random_state=0).fit(X).monitor_.converged
    True
    """

    def __init__(self, tol: float | None, n_iter: int, verbose: bool) -> None:
        self.tol = USUAL_TOL if tol is None else tol
        self.n_iter, self.verbose = n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0
        self._has_converged: bool | None = None  # set if this only describes a finished fit

    def report(self, log_prob: float) -> None:
        """Record an iteration.

        Parameters
        ----------
        log_prob : float
            The objective at this iteration.
        """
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
