"""The distributions that the components of a mixture, or the states of an HMM, emit."""

from ..parameters.constraints import COVARIANCE, NON_NEGATIVE, POSITIVE, PROBABILITY, REAL
from ..parameters.simplex import SIMPLEX
from .autoregressive import Autoregressive
from .base import Emission
from .beta import Beta
from .binomial import Binomial
from .categorical import Categorical
from .circular import VonMises, WrappedCauchy
from .counts import Bernoulli, Multinomial, Poisson
from .directional import VonMisesFisher
from .exponential import ExponentialFamily
from .factor import FactorAnalyser
from .gamma import Gamma
from .gaussian import Gaussian
from .glm import Regression
from .inflated import ZeroInflated
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .nested import MixtureOf
from .noise import WithNoise
from .product import Product
from .regression import LinearGaussian
from .student import StudentT
from .weibull import Weibull

__all__ = [
    "COVARIANCE",
    "NON_NEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "REAL",
    "SIMPLEX",
    "Autoregressive",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Emission",
    "ExponentialFamily",
    "FactorAnalyser",
    "Gamma",
    "Gaussian",
    "LinearGaussian",
    "LogNormal",
    "MixtureOf",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Product",
    "Regression",
    "StudentT",
    "VonMises",
    "VonMisesFisher",
    "Weibull",
    "WithNoise",
    "WrappedCauchy",
    "ZeroInflated",
]
