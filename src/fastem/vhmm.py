"""The variational HMMs, under the name of hmmlearn's module."""

from .hmm import VariationalCategoricalHMM, VariationalGaussianHMM

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]
