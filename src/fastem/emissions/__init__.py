"""The distributions that the components of a mixture, or the states of an HMM, emit."""

from ..parameters.constraints import COVARIANCE, NON_NEGATIVE, POSITIVE, PROBABILITY, REAL
from ..parameters.simplex import SIMPLEX
from .autoregressive import Autoregressive
from .base import Emission
from .categorical import Categorical
from .counts import Bernoulli, Multinomial, Poisson
from .factor import FactorAnalyser
from .gamma import Gamma
from .gaussian import Gaussian
from .nested import MixtureOf
from .product import Product
from .regression import LinearGaussian
from .student import StudentT

__all__ = [
    "COVARIANCE",
    "NON_NEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "REAL",
    "SIMPLEX",
    "Autoregressive",
    "Bernoulli",
    "Categorical",
    "Emission",
    "FactorAnalyser",
    "Gamma",
    "Gaussian",
    "LinearGaussian",
    "MixtureOf",
    "Multinomial",
    "Poisson",
    "Product",
    "StudentT",
]
