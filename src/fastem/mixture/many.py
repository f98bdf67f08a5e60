"""Fitting one kind of model to many data sets."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from ..aliases import DataOrSource
from ..data.channels import CHANNELS
from ..data.groups import is_groupby, ungrouped
from ..estimator.base import Estimator
from ..estimator.fit import Fitting
from ..estimator.many import complete_many, copied
from ..estimator.threads import on_threads_of, with_blas_alike
from ..exceptions import concerning
from .base import BaseMixture

Copied = TypeVar("Copied", bound=Estimator)


@on_threads_of("estimator")
@with_blas_alike
def fit_many(
    estimator: Copied, datasets: Iterable[DataOrSource], **arguments: Iterable[Any] | None
) -> list[Copied]:
    """Fit a separate copy of an estimator to each of many data sets.

    For small mixtures this is much faster than a loop over `fit`.

    Parameters
    ----------
    estimator : estimator
        Supplies the settings and any initial values. It is not changed.
    datasets : iterable
        Each item is an `X` for the estimator's `fit`. They may differ in size and in units.
    **arguments : iterable
        Other arguments of `fit`, such as `sample_weight` or `lengths`, each with an entry for
        every data set.

    Returns
    -------
    list of estimator
        The fitted models, in the order of the data sets. An error or a warning gives the index of
        the data set that caused it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> datasets = [rng.normal([0] * 100 + [gap] * 100)[:, None] for gap in (10, 20, 30)]
    >>> models = fastem.fit_many(fastem.GaussianMixture(2, random_state=0), datasets)
    >>> [round(model.means_.max()) for model in models]
    [10, 20, 30]
    """
    if not (isinstance(estimator, Estimator) and hasattr(estimator, "fit")):
        raise ValueError(
            "estimator must be one of fastem's, such as fastem.GaussianMixture(2), "
            f"not {estimator!r}."
        )
    calls = _calls(datasets, arguments)
    copies = [copied(estimator) for _ in calls]

    def fittings() -> Iterator[tuple[int, Fitting]]:
        for index, (own, (X, keywords)) in enumerate(zip(copies, calls, strict=True)):
            with _concerning(index):
                if type(own).fit is not BaseMixture.fit or not set(keywords) <= set(CHANNELS):
                    own.fit(X, **keywords)
                    continue
                fitting = Fitting(own, own._read_data(X, None, **keywords))
            yield index, fitting

    complete_many(fittings(), _concerning)
    return copies


def _concerning(index: int) -> AbstractContextManager[None]:
    return concerning(f"datasets[{index}]")


def _calls(
    datasets: Iterable[Any], arguments: Mapping[str, Iterable[Any] | None]
) -> list[tuple[Any, dict[str, Any]]]:
    """Return each data set with its own arguments."""
    numberings = [ungrouped(own)[1] for own in (datasets, *arguments.values()) if is_groupby(own)]
    if not all(own.equals(numberings[0]) for own in numberings):
        raise ValueError("Each groupby must have the same rows, in the same groups and order.")
    sets = _listed("datasets", datasets)
    given = {name: _listed(name, own) for name, own in arguments.items() if own is not None}
    for name, entries in given.items():
        if len(entries) != len(sets):
            raise ValueError(
                f"{name} must have an entry for each of the {len(sets)} data sets, but has "
                f"{len(entries)}."
            )
    return [(X, {name: own[i] for name, own in given.items()}) for i, X in enumerate(sets)]


def _listed(name: str, entries: Iterable[Any]) -> list[Any]:
    if is_groupby(entries):
        if 0 in (sizes := cast(Any, entries).size()).to_numpy():
            raise ValueError(
                f"{name} has {len(sizes)} groups, but some are categories without rows. Pass "
                "observed=True to groupby."
            )
        rows, numbers = ungrouped(entries)
        return [part for _, part in rows.groupby(numbers.to_numpy())]
    # Going through a dict or a data frame would give its keys.
    has_keys = isinstance(entries, Mapping) or hasattr(type(entries), "columns")
    if has_keys or isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ValueError(
            f"{name} must be a list with an entry for each data set, not of type "
            f"{type(entries).__name__}."
        )
    return list(entries)
