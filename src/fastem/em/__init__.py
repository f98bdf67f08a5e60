"""The one EM loop, and everything that all models share."""

from typing import TYPE_CHECKING

from ..storage.files import load
from .loop import Iteration, Result, run
from .model import Model
from .statistics import Statistics

if TYPE_CHECKING:  # `fastem` sets these, as they work on the estimators that are built on the loop
    from ..estimator.selection import Selection as Selection
    from ..estimator.selection import select as select

__all__ = ["Iteration", "Model", "Result", "Selection", "Statistics", "load", "run", "select"]
