"""Hidden Markov models."""

from .bayesian import VariationalCategoricalHMM, VariationalGaussianHMM
from .discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from .estimator import HMM
from .filtering import Forecast, OnlineFilter
from .functions import BestPath, Smoothed, forward_backward, viterbi
from .gaussian import GMMHMM, GaussianHMM
from .graphs import Graph, GraphPaths, GraphPosteriors, graph_forward_backward, graph_viterbi
from .monitor import ConvergenceMonitor

__all__ = [
    "GMMHMM",
    "HMM",
    "BestPath",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "Forecast",
    "GaussianHMM",
    "Graph",
    "GraphPaths",
    "GraphPosteriors",
    "MultinomialHMM",
    "OnlineFilter",
    "PoissonHMM",
    "Smoothed",
    "VariationalCategoricalHMM",
    "VariationalGaussianHMM",
    "forward_backward",
    "graph_forward_backward",
    "graph_viterbi",
    "viterbi",
]
