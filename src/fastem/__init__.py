"""Fast EM for mixtures and hidden Markov models, right by default."""

from . import em, emissions, exceptions, hmm, mixture
from .em import Statistics, load, select
from .hmm import GMMHMM, HMM, CategoricalHMM, GaussianHMM, MultinomialHMM, PoissonHMM
from .mixture import GaussianMixture, Mixture

__version__ = "0.1.0"

__all__ = [
    "GMMHMM",
    "HMM",
    "CategoricalHMM",
    "GaussianHMM",
    "GaussianMixture",
    "Mixture",
    "MultinomialHMM",
    "PoissonHMM",
    "Statistics",
    "em",
    "emissions",
    "exceptions",
    "hmm",
    "load",
    "mixture",
    "select",
]
