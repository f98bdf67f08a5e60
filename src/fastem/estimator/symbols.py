"""The base of mixtures and HMMs, which converts between categories and their integer codes."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal

import numpy as np

from ..data import Dataset
from ..data.coding import coded_by_type, coded_for, recoded
from ..data.frames import labelled_like
from ..data.symbols import Symbols, as_symbols, decoded, narrowed
from ..data.warnings import listing
from ..emissions.automatic import alphabet_sizes, emission_for, families, is_automatic
from ..emissions.base import Emission, require_emission
from ..emissions.members import resolved, tables
from ..exceptions import SymbolError
from ..inference.model import Latent
from ..summary import Listing, SymbolColumn, column_labels, printable
from .alignment import aligned, tells_states_apart
from .base import check_columns
from .columns import column_indices
from .em import EMEstimator

if TYPE_CHECKING:  # Python has defaults for type variables only from 3.13
    from typing_extensions import TypeVar

    Family = TypeVar("Family", bound=Emission, default=Emission, covariant=True)
else:
    from typing import TypeVar

    Family = TypeVar("Family", bound=Emission, covariant=True)


class SymbolEstimator(EMEstimator[Latent]):
    """An estimator whose emission may take symbols in some columns.

    `symbols_` lists the symbols of each column that does not already hold the codes 0, 1, 2, ...
    """

    _takes_symbols: ClassVar[bool] = False  # or else text is refused as soon as it is read

    symbols_: dict[str | int, np.ndarray]

    @abstractmethod
    def _starting_emission(self, data: Dataset) -> Emission:
        """Return the checked emission that a fit starts from, with the parameters given so far."""

    @abstractmethod
    def _keeps_emission(self) -> bool:
        """Return whether a fit starts from the emission's present parameters."""

    def _widened(self, emission: Any) -> Any:
        """Return the emission with room for new symbols, unless the user has listed them all."""
        return emission._widened()

    @property
    def _symbols(self) -> Symbols:
        """`symbols_`, which a user may have set, by the columns' indices."""
        if not (given := vars(self).get("symbols_")):
            return {}
        names = list(vars(self).get("feature_names_in_", range(self._model().n_features or 0)))
        columns = column_indices(list(given), names).tolist()
        lists = (own if isinstance(own, np.ndarray) else as_symbols(own) for own in given.values())
        kept = (own.astype(object) if own.dtype.kind in "UT" else own for own in lists)
        return dict(zip(columns, kept, strict=True))

    @staticmethod
    def _posteriors(model: Any, data: Dataset) -> np.ndarray:
        """Return each row's probability of each state, and then of any other class."""
        return model.posteriors(data)

    def _aligned(self, other: Any) -> Latent:
        if not isinstance(other, SymbolEstimator):
            raise ValueError(
                f"A mixture or an HMM cannot be aligned to a {type(other).__name__}. Pass another "
                "mixture or HMM."
            )
        return aligned(self._model(), other._model(), self._symbols, other._symbols)

    def _labelling(self) -> Callable[[Latent], Latent]:
        model = self._model()
        return lambda nearby: (
            nearby if tells_states_apart(model) else aligned(nearby, model, {}, {})
        )

    # From symbols to codes.

    def _coded(self, data: Dataset) -> Dataset:
        if not self._takes_symbols:
            return data
        if (is_kept := self._keeps_emission()) and "symbols_" in vars(self):
            return self._recoded(data).replace(is_coded=True)
        if not is_kept and is_automatic(vars(self).get("emission")):
            return coded_by_type(data)
        emission, names = self._starting_emission(data), vars(self).get("feature_names_in_", ())
        try:
            emission = resolved(emission, data)
        except ValueError:  # the emission names columns, but a sample of the model has no names
            if data.names is not None or len(names) != data.n_features:
                raise
            emission = resolved(emission, data := data.replace(names=list(names)))
        return coded_for(data, alphabet_sizes(emission, data.n_features))

    def _recoded(self, data: Dataset, takes_new: bool = False) -> Dataset:
        """Return the data with the fitted model's codes."""
        if not data.symbols and "symbols_" not in vars(self):
            return data
        check_columns(self, vars(self), data, self._model().n_features)
        return recoded(data, self._symbols, takes_new)

    def _bind(self, data: Dataset) -> tuple[Latent, Dataset]:
        if not data.symbols and "symbols_" not in vars(self):
            return super()._bind(data)
        view = self._view()
        return EMEstimator._bind(view, view._recoded(data))

    def _bind_new(self, data: Dataset) -> tuple[Latent, Dataset]:
        try:
            return self._bind(data)
        except SymbolError as error:
            model, refusal = self._model(), error
        model = self._for_data(model.replace(emission=self._widened(model.emission)), data)
        try:
            return model, model.arrange(self._recoded(data, takes_new=True))
        except SymbolError:
            if "symbols_" in vars(self):  # the first error has the symbol, and this one its code
                raise refusal from None
            raise

    # From codes to symbols.

    def _drawn(self, rows: np.ndarray) -> np.ndarray:
        """Return rows that the model drew, with their symbols."""
        return narrowed(decoded(rows, self._symbols), self._symbols)

    def _imputed(self, X: Any, raw: Dataset, filled: np.ndarray) -> Any:
        """Return `X`, which was read as `raw`, with its missing values taken from `filled`."""
        symbols = self._symbols
        is_open = np.isnan(raw.X) | (raw.errors is not None and raw.inexact_cells)
        cells = np.where(is_open, decoded(filled, symbols), decoded(raw.X, raw.symbols))
        return labelled_like(X, narrowed(raw.restored(cells), {**raw.symbols, **symbols}))

    def _emission_tables(self, names: Sequence[str]) -> list[Listing]:
        model = self._model()
        if symbols := self._symbols:
            labels = enumerate(column_labels(names, model.n_features or 0))
            names = [SymbolColumn(name, symbols[j]) if j in symbols else name for j, name in labels]
        return tables(model.emission, names)


class AnyFamily(SymbolEstimator[Latent], Generic[Latent, Family]):
    """What `Mixture` and `HMM` share: an emission that is a setting, or is left to the fit."""

    _takes_symbols = True

    emission: Family | Literal["auto"]
    emission_: Family

    def _chosen_emission(self, data: Dataset) -> Emission:
        """Return the checked emission that the settings give for these coded data."""
        emission = emission_for(data) if is_automatic(self.emission) else self.emission
        return require_emission(emission, "emission").checked(self.n_components, data.n_features)

    @property
    def families_(self) -> dict[str | int, str]:
        """The name of each column's family, by the column's name or else its index."""
        emission, D = self._model().emission, self._model().n_features
        names = list(vars(self).get("feature_names_in_", range(D or self.n_features_in_)))
        if any(isinstance(column, str) for column in getattr(emission, "_columns", ())):
            raise AttributeError(
                "This emission selects its columns by name, so families_ is known only after a "
                "fit. Call fit first."
            )
        found = families(emission, range(len(names)))
        return {names[j]: type(family).__name__ for j, family in found.items()}

    def _chosen_families(self) -> dict[str, str]:
        """Return a line for each family that the fit chose, which lists its columns."""
        columns: dict[str, list[str | int]] = {}
        for column, family in self.families_.items() if is_automatic(self.emission) else ():
            columns.setdefault(family, []).append(column)
        return {f"{name} columns": listing(own, 20, printable) for name, own in columns.items()}

    def _facts(self) -> dict[str, object]:
        return {**super()._facts(), **self._chosen_families()}
