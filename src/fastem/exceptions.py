"""Errors and warnings."""

import functools
import os
import sys
import warnings


class NotFittedError(ValueError, AttributeError):
    """The model has no parameters yet."""


class CollapseError(ValueError):
    """There are fewer rows than components, or `reg_covar` left every covariance singular."""


class ImpossibleDataError(ValueError):
    """The model gives some of the data a probability of zero."""


class ModelFileError(ValueError):
    """A file is damaged, is not fastem's, or comes from a newer version."""


class FitWarning(UserWarning):
    """Base class of everything that a fit reports."""


class ConvergenceWarning(FitWarning):
    """The fit stopped before it converged, or its objective fell."""


class DegenerateFitWarning(FitWarning):
    """A component collapsed or starved, or a column says nothing."""


def interoperable(kind: type) -> type:
    """Return `kind`, made catchable as its namesake in scikit-learn if that is loaded."""
    namesake = getattr(sys.modules.get("sklearn.exceptions"), kind.__name__, None)
    return _joined(kind, namesake) if namesake else kind


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    # It has no importable name, so it crosses processes as plain `ours`.
    members = {"__module__": __name__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), members)


def warn(message: str, kind: type) -> None:
    """Warn, pointing at the first caller outside fastem."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, interoperable(kind), stacklevel=level)
