"""Errors and warnings."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_subject: ContextVar[str | None] = ContextVar("subject", default="")


class NotFittedError(ValueError, AttributeError):
    """The model has no parameters yet."""


def not_fitted(estimator: object, remedy: str = "Call fit") -> Exception:
    """Return the error for an estimator that has no parameters yet."""
    name = type(estimator).__name__
    return interoperable(NotFittedError)(f"This {name} instance is not fitted yet. {remedy}.")


class CollapseError(ValueError):
    """There are fewer rows than components, or every covariance is singular despite `reg_covar`."""


class ImpossibleDataError(ValueError):
    """The model gives some of the data a probability of zero."""


class SymbolError(ValueError):
    """A value is not one of the categories that a categorical emission knows."""


class NoSpeechError(ValueError):
    """An utterance holds no speech, so that it has no speaker."""


class ModelFileError(ValueError):
    """A file is damaged, is not fastem's, or comes from a newer version."""


class FitWarning(UserWarning):
    """The base class of the warnings that a fit gives."""


class ConvergenceWarning(FitWarning):
    """The fit stopped before it converged, or its objective fell."""


class DegenerateFitWarning(FitWarning):
    """A component lost its variance or all its rows, or a column is constant or redundant."""


class RangeWarning(FitWarning):
    """A selection chose the largest or the smallest size that it was given."""


class DataConversionWarning(UserWarning):
    """An argument had an unexpected shape, and was converted."""


class WeightWarning(UserWarning):
    """`sample_weight` was treated as counts, but looks like a survey's sampling weights."""


class NoSpeechWarning(UserWarning):
    """An utterance was left out, because it holds no speech."""


class NoiseWarning(FitWarning):
    """The noise distribution of a noise-contrastive fit is too different from the data."""


def interoperable(kind: type) -> type:
    """Return `kind`, made catchable as its namesake in scikit-learn if that is loaded."""
    namesake = getattr(sys.modules.get("sklearn.exceptions"), kind.__name__, None)
    return _joined(kind, namesake) if namesake else kind


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    # It has no importable name, so it crosses processes as plain `ours`.
    members = {"__module__": __name__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), members)


@contextlib.contextmanager
def concerning(subject: str, quiet: bool = False) -> Iterator[None]:
    """Prefix errors and warnings with the part of a larger job that caused them.

    With `quiet`, warnings are suppressed instead. Other threads are not affected.
    """
    token = _subject.set(None if quiet else f"In {subject}: ")
    try:
        yield
    except ValueError as error:
        if len(error.args) == 1:
            error.args = (f"In {subject}: {error}",)
        raise
    finally:
        _subject.reset(token)


def warn(message: str, kind: type) -> None:
    """Warn, pointing at the first caller outside fastem."""
    if (subject := _subject.get()) is None:
        return
    inside = os.path.dirname(__file__) + os.sep, contextlib.__file__  # which has some decorators
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(subject + message, interoperable(kind), stacklevel=level)
