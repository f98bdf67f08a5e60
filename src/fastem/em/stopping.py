"""When to stop: by what is still to be gained, not by the last step alone."""

import math

# Chance alone moves the maximum of a log-likelihood by half a nat per parameter, so a fit that
# has well under that left to gain has converged. Small fits can afford a far tighter tolerance. It
# loosens from TIGHTEST to LOOSEST as the work done approaches POLISHING.
LOOSEST = 0.07  # nats per parameter
TIGHTEST = 1e-8
POLISHING = 1e10  # terms, as `Model.size` counts them; about a second for diagonal Gaussians


def tolerance(n_parameters: int, n_terms: float) -> float:
    """Return the gain, in nats, that is no longer worth having after passes over so many terms."""
    effort = min(1.0, n_terms / POLISHING)
    return max(1, n_parameters) * max(TIGHTEST, LOOSEST * effort**3)


def remaining_gain(history: list[float], is_near: bool = False) -> float:
    """Estimate how far the objective will still rise.

    The last two stretches of the history are taken as terms of a geometric series. They lengthen
    with the fit, so that a plateau is not taken for the summit, and the estimate is never less
    than what the last stretch gained. Where cheaper work has shown that the optimum `is_near`,
    there is no plateau to fear, and single iterations will do.
    """
    if is_near and len(history) == 2:
        return 2 * abs(history[1] - history[0])
    stretch = max(1 if is_near else 3, len(history) // 5)
    if len(history) <= 2 * stretch:
        return math.inf
    recent = abs(history[-1] - history[-1 - stretch])
    earlier = abs(history[-1 - stretch] - history[-1 - 2 * stretch])
    # Gains that hardly shrink are a plateau or rounding noise; allow ten more such stretches.
    ratio = min(recent / earlier, 0.9) if earlier else 0.9
    return recent * max(1.0 + is_near, ratio / (1 - ratio))
