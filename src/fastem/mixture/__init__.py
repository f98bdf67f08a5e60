"""Mixture models."""

from .estimator import Mixture
from .gaussian import GaussianMixture

__all__ = ["GaussianMixture", "Mixture"]
