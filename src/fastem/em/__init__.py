"""The one EM loop, and everything that all models share."""

from .files import load
from .loop import Iteration, Result, run
from .model import Model
from .selection import Selection, select
from .statistics import Statistics

__all__ = ["Iteration", "Model", "Result", "Selection", "Statistics", "load", "run", "select"]
