"""Factor analysis, i-vectors and PLDA: one linear-Gaussian model under three kinds of data."""

from .baum_welch import baum_welch
from .factor_analysis import FactorAnalysis
from .plda import PLDA
from .statistics import BaumWelchStatistics
from .total_variability import TotalVariability

__all__ = ["PLDA", "BaumWelchStatistics", "FactorAnalysis", "TotalVariability", "baum_welch"]
