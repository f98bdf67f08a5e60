"""Conjugate priors: posteriors, predictions and evidence, in closed form."""

from .base import Conjugate
from .dirichlet import Beta, Dirichlet
from .gamma import Gamma
from .normal import NormalGamma, NormalInverseWishart

__all__ = ["Beta", "Conjugate", "Dirichlet", "Gamma", "NormalGamma", "NormalInverseWishart"]
