"""Conjugate priors: posteriors, predictions and evidence, in closed form."""

from .base import Conjugate
from .beta import Beta
from .dirichlet import Dirichlet
from .gamma import Gamma
from .normal import NormalGamma, NormalInverseWishart

__all__ = ["Beta", "Conjugate", "Dirichlet", "Gamma", "NormalGamma", "NormalInverseWishart"]
