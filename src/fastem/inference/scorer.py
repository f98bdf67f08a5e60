"""Feeding data to a pass, for emissions with a kernel and without."""

from typing import Any

import numpy as np

from .._core import Kernels, kernels
from ..data import Dataset
from ..data.compact import readable
from ..data.dataset import kept
from ..em.loop import NotFiniteError
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.compiled import CompiledEmission
from ..emissions.inexact import Instrument
from ..emissions.members import is_compiled, working_precision


class Scorer:
    """An emission bound to data and a precision.

    A compiled emission runs inside the kernel. One that is written in NumPy scores each block of
    rows before the pass, and computes its statistics from the posteriors afterwards.

    Parameters
    ----------
    emission : Emission or None
        None if the data are themselves the scores.
    data : Dataset
    dtype : type, optional
        By default the data's own, unless float32 would be inaccurate for this emission.
    component_of : ndarray of shape (K,), optional
        The component that each state emits from. By default, its own.
    """

    kernel: "Kernels.Emission"
    compiled: CompiledEmission | None = None
    interpreted: Emission | None = None
    instrument: Instrument | None = None
    width = 1  # temporary values for each row, which set the size of a block

    def __init__(
        self,
        emission: Emission | None,
        data: Dataset,
        dtype: type | None = None,
        component_of: np.ndarray | None = None,
    ) -> None:
        self.data, self.component_of = data, component_of
        self.dtype = dtype or (working_precision(emission, data) if emission else data.dtype)
        self.core = kernels(self.dtype)
        if emission is not None and data.is_inexact:
            self.instrument = Instrument(emission, data)
            emission, self.width = self.instrument.emission, self.instrument.width
        if emission is None:
            self.kernel = self.core.Given(data.n_features)
        elif is_compiled(emission):
            self.compiled = emission
            self.kernel = emission.kernel(self.dtype, data.has_missing)
        else:
            self.interpreted, self.width = emission, max(self.width, emission.n_components)
            self.kernel = self.core.Given(emission.n_components)
        if component_of is not None:
            self.kernel = self.core.Mapped(self.kernel, component_of)

    def _values(self, rows: slice, dtype: type = np.float64) -> np.ndarray:
        if (instrument := self.instrument) is None:
            return self.data.values(rows, dtype)
        return kept(self.data, rows, instrument.layout, lambda: instrument.values(rows))

    def inputs(self, rows: slice) -> tuple["Kernels.Emission", np.ndarray, bool]:
        """Return the first arguments of a pass over these rows."""
        if self.compiled:
            X = self._values(rows) if self.instrument else readable(self.data.X[rows])
            return self.kernel, X, self.data.has_missing
        X, emission = self._values(rows, self.dtype), self.interpreted
        if emission is None:
            return self.kernel, X, self.data.has_missing
        source = f"{type(emission).__name__}.log_prob"
        try:
            scores = np.ascontiguousarray(emission.log_prob(_read_only(X)), np.float64)
            if scores.shape != (wanted := (len(X), emission.n_components)):
                raise ValueError(f"{source} returned shape {scores.shape}, not {wanted}.")
        except ValueError as error:  # only the family knows what shapes its parameters need
            shapes = {name: np.shape(value) for name, value in emission.arrays().items()}
            error.add_note(f"{source} had X of shape {X.shape} and parameters of shapes {shapes}.")
            raise
        if not (scores < np.inf).all():
            row = rows.start + (scores < np.inf).all(axis=1).argmin()
            raise NotFiniteError(
                f"{source} returned NaN or +inf for {self.data.place(row)}. It must return finite "
                "numbers, or -inf for an impossible row."
            )
        return self.kernel, scores, False

    def posterior_buffer(self, rows: slice) -> np.ndarray | None:
        """Return where a pass is to leave the posteriors that `statistics` needs, if any."""
        if self.interpreted is None:
            return None
        return np.zeros((rows.stop - rows.start, self.kernel.n_components))

    def statistics(
        self, totals: np.ndarray, rows: slice = slice(0), posteriors: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Return the states' counts and the emission's statistics, from the kernel's totals."""
        counts = None
        if self.component_of is not None:
            totals, counts = np.split(totals, [-len(self.component_of)])
        if self.compiled:
            sums = self.compiled.unpack(totals)
            return {"counts": sums.counts if counts is None else counts, "emission": sums}
        assert self.interpreted and posteriors is not None
        shares = by_component(posteriors, self.component_of, self.interpreted.n_components)
        X = _read_only(self._values(rows))
        sums = self.interpreted.accumulate(X, shares * self.data.weight_scale)
        if not isinstance(sums, Statistics):
            raise TypeError(f"{type(self.interpreted).__name__}.accumulate must return Statistics.")
        return {"counts": totals if counts is None else counts, "emission": sums}


def by_component(values: np.ndarray, component_of: np.ndarray | None, size: int) -> np.ndarray:
    """Add up values for states, (..., K), over the states that share each of `size` components."""
    if component_of is None:
        return values
    sums = np.zeros((size, *values.shape[:-1]))
    np.add.at(sums, component_of, np.moveaxis(values, -1, 0))
    return np.moveaxis(sums, 0, -1)


def _read_only(X: np.ndarray) -> np.ndarray:
    view = X.view()
    view.flags.writeable = False
    return view
