"""Pictures of fits, models and speech. They need matplotlib.

Each function draws on `ax`, or on a new figure, and returns the matplotlib ``Axes``.
"""

from ..docstrings import expand_references
from .checks import profiles, residuals
from .covariates import probabilities
from .densities import density
from .fits import convergence, selection
from .matrices import loadings, transitions
from .mixtures import ellipses
from .series import states
from .voices import det, speakers, speech

__all__ = [
    "convergence",
    "density",
    "det",
    "ellipses",
    "loadings",
    "probabilities",
    "profiles",
    "residuals",
    "selection",
    "speakers",
    "speech",
    "states",
    "transitions",
]
expand_references(__name__)
