"""Categorical emissions."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import Kernels, kernels
from ..bayes.dirichlet import FLAT, Dirichlet, require_symbols
from ..data import Dataset
from ..data.checks import check_array, check_integer, is_count
from ..em.statistics import Statistics
from ..exceptions import SymbolError
from ..parameters.constraints import LEAST, SMOOTHING, Mask
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import Arrays
from ..summary import Listing, column_labels
from .base import OWN_NAMES, Names, require_room
from .columnwise import ColumnEmission
from .compiled import log, log_gradient

MOST_SYMBOLS = 10_000_000
VIEW_WIDTH = 32  # a larger alphabet is projected at random onto this many coordinates


class Categorical(ColumnEmission):
    """Categorical distributions, for text, categories or integer codes.

    Columns are independent within a component, so a `Mixture` of these is a latent class model. The
    M possible values of a column are called *symbols*. A mixture or an HMM encodes them as 0 to M -
    1, and lists the original values in its `symbols_`.

    Parameters
    ----------
    n_symbols : int, optional
        M. By default it is found from the training data, and a symbol that appears only in new data
        gets a very small probability. If you set it, a larger code is an error.
    probabilities : array-like of shape (K, D, M), optional
        Initial probabilities. For a single column, the shape may be (K, M).
    prior : fastem.bayes.Dirichlet, optional
        A prior on each component's probabilities. The fit is then a MAP estimate.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Categorical
    >>> model = Mixture(Categorical(), 1).fit([["bus"], ["car"], ["car"], ["car"]])
    >>> model.symbols_[0].tolist(), model.emission_.probabilities.round(2)
    (['bus', 'car'], array([[[0.25, 0.75]]]))
    """

    parameters = {"probabilities": SIMPLEX}
    _takes_symbols = _is_discrete = tolerates_float32 = True
    prior: Dirichlet | None
    n_symbols: int | None
    probabilities: np.ndarray
    alphabets: np.ndarray | None = None  # the number of symbols in each column, if the data said
    _has_spare = False  # whether the last symbol stands for all that lie beyond the alphabet

    def __init__(
        self,
        n_symbols: int | None = None,
        *,
        probabilities: ArrayLike | None = None,
        prior: Dirichlet | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def _size(self) -> int:
        """M, or its limit until the data have been seen."""
        if self.probabilities is not None:
            return self.probabilities.shape[2]
        return self.n_symbols or (MOST_SYMBOLS if self.alphabets is None else self.alphabets.max())

    @property
    def _fixed_size(self) -> int | None:
        return self.n_symbols if self.probabilities is None else self._size

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        is_used = self.probabilities.max(axis=0) > SMOOTHING
        labels = column_labels(names, len(is_used))
        symbols = [dict(enumerate(getattr(label, "symbols", ()))) for label in labels]
        columns = (f"{labels[j]}={symbols[j].get(code, code)}" for j, code in np.argwhere(is_used))
        return [Listing("probabilities", self.probabilities[:, is_used], columns)]

    def _free_entries(self, name: str) -> Mask:
        is_free = super()._free_entries(name)
        if self.alphabets is None or self.alphabets.min() >= self._size:
            return is_free
        is_used = np.arange(self._size) < self.alphabets[:, None]
        return is_used if is_free is None else is_used & is_free

    def _n_free(self, name: str) -> int:
        return self._n_free_outcomes(name, self.probabilities)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        size = self.n_symbols
        if size is not None and check_integer("n_symbols", size, 1) > MOST_SYMBOLS:
            raise ValueError(
                f"There can be at most {MOST_SYMBOLS} symbols, not {size}. Leave n_symbols out, "
                "and only the symbols that occur are counted."
            )
        if self.prior is not None:
            Dirichlet.require(self.prior).require_columns(n_features)
            size = self.prior.concentration.shape[-1]
            if self.n_symbols not in (None, size):
                raise ValueError(
                    f"n_symbols is {self.n_symbols}, but the prior is for {size} symbols. Make "
                    "them agree, or leave n_symbols out."
                )
        if self.probabilities is None:
            return self.replace(n_symbols=size)
        name = names.get("probabilities", "probabilities")
        columns = [n_features] if np.ndim(self.probabilities) == 3 else []
        p = check_array(name, self.probabilities, (n_components, *columns, size))
        SIMPLEX.check(name, p)
        return self.replace(probabilities=p.reshape(n_components, -1, p.shape[-1]))

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        K, D, M = self.probabilities.shape
        table = np.zeros((D, M + 1, K))  # the last symbol stands for a missing one
        table[:, :M] = self._scores().transpose(1, 2, 0)
        return core.Categorical(table)

    def _scores(self) -> np.ndarray:
        return log(self.probabilities)

    def unpack(self, totals: np.ndarray) -> Statistics:
        K, D, M = self.probabilities.shape
        table = totals.reshape(D, M + 1, K).transpose(2, 0, 1).copy()
        return Statistics(counts=table[:, 0].sum(axis=1), symbols=table[:, :, :-1])

    def _update(self, statistics: Statistics) -> Self:
        counts = (self.prior or FLAT).added_to(statistics.symbols)
        return self._estimated("probabilities", SIMPLEX.estimate(counts, self.probabilities))

    def gradient(self, statistics: Statistics) -> Arrays:
        counts = (self.prior or FLAT).added_to(statistics.symbols)
        return {"probabilities": log_gradient(counts, self.probabilities)}

    def placeholder(self, n_components: int, n_features: int) -> Self:
        shape = (n_components, n_features, self._size)
        return self.replace(probabilities=np.full(shape, 1 / self._size))

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        self.arrange(frames)
        alphabets = np.full(frames.n_features, self._size)
        if self.n_symbols is None and self.probabilities is None:
            alphabets = np.maximum(frames.ranges[1], 0).astype(int) + 1
        require_room(self, n_components, len(alphabets), int(alphabets.max()))
        is_given = self.probabilities is not None and self.alphabets is None
        return self.replace(alphabets=None if is_given else alphabets)

    def arrange(self, frames: Dataset) -> Dataset:
        if self._has_spare:
            frames.require(is_count, "whole symbols from 0")
            spare = self._size - 1
            return frames.transformed(
                lambda piece: piece.replace(X=np.minimum(piece.X, spare, dtype=float))
            )
        try:
            require_symbols(frames, self._size)
        except ValueError as error:
            raise SymbolError(str(error)) from None
        return frames

    def _widened(self) -> Self:
        is_inferred = self.n_symbols is None and self.alphabets is not None
        return self._with_spare() if is_inferred else self

    def _with_spare(self) -> Self:
        """Return a copy for scoring, with one more symbol that is as rare as any unseen one."""
        arrays = {
            name: np.pad(table, [(0, 0), (0, 0), (0, 1)], constant_values=LEAST)
            for name, table in self.arrays().items()
        }
        return self.replace(**arrays, _has_spare=True)

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        if self._size <= VIEW_WIDTH:
            codes = np.eye(self._size + 1, self._size, dtype=np.float32)
        else:
            codes = np.random.default_rng(0).standard_normal(
                (self._size + 1, VIEW_WIDTH), np.float32
            )
        codes[-1] = np.nan
        return [codes[np.nan_to_num(X, nan=-1).astype(int)].reshape(len(X), -1)]

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        _, D, M = self.probabilities.shape
        rows = (components[:, None] * D + np.arange(D)).ravel()
        cumulative = np.ascontiguousarray(self.probabilities.reshape(-1, M).cumsum(axis=1))
        return kernels().choose(cumulative, rows, rng.random(len(rows))).reshape(-1, D)

    def expected_values(self) -> np.ndarray:
        """Return the expected one-hot encoding of a row.

        Returns
        -------
        ndarray of shape (K, D * M)
            The probabilities of each column's symbols, side by side.
        """
        return self.probabilities.reshape(self.n_components, -1)

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return `X` with each NaN replaced by the likeliest symbol.

        Parameters
        ----------
        X : ndarray of shape (n, D)
            Rows in which NaN marks a missing value.
        posteriors : ndarray of shape (n, K)
            The probability of each component, for each row.

        Returns
        -------
        ndarray of shape (n, D)
            A copy of `X`, filled in.
        """
        filled = X.copy()
        for column, p in zip(filled.T, self.probabilities.swapaxes(0, 1), strict=True):
            is_missing = np.isnan(column)
            column[is_missing] = (posteriors[is_missing] @ p).argmax(axis=1)
        return filled
