"""Mixture models."""

from .bayesian import BayesianGaussianMixture
from .estimator import Mixture
from .gaussian import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "Mixture"]
