"""The commands `score`, `predict`, `sample` and `info`."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..exceptions import concerning
from ..hmm.base import BaseHMM
from ..io.tables import read_table
from ..mixture.base import BaseMixture
from ..subspace import PLDA, FactorAnalysis, TotalVariability
from .inputs import Part
from .messages import UsageError, each
from .models import (
    Family,
    column_names,
    covariate_names,
    grouping_column,
    inputs_for,
    load_model,
    part_channels,
)
from .outputs import Columns, Results, write_results
from .training import gather

ROW_MODELS = BaseMixture | BaseHMM | FactorAnalysis, "a mixture, an HMM or a factor analyser"


def score(options: argparse.Namespace) -> None:
    """Write the log-likelihood of each row, of each sequence, or of everything."""
    model = load_model(options.model, ubm=options.ubm)
    if options.keep and not options.per:
        raise UsageError("--keep needs --per row or --per sequence.")
    if options.per == "row" and not isinstance(model, BaseMixture | FactorAnalysis):
        raise UsageError(f"A {type(model).__name__} scores whole sequences: use --per sequence.")

    def of_rows(part: Part, **channels: Any) -> Columns:
        return {"log_likelihood": model.score_samples(part.values, **channels)}

    def of_sequences(part: Part, **channels: Any) -> Columns:
        return {"rows": part.lengths, "log_likelihood": _sequence_scores(model, part, **channels)}

    if options.per:
        compute = of_rows if options.per == "row" else of_sequences
        results = _results(model, options, compute, options.per == "row")
    else:
        n_rows, total = _total(model, options, of_sequences)
        totals = {"rows": n_rows, "log_likelihood": total, "per_row": total / n_rows}
        results = iter([Results({name: np.array([value]) for name, value in totals.items()})])
    write_results(options.output, results)


def _total(
    model: Family, options: argparse.Namespace, of_sequences: Callable[..., Columns]
) -> tuple[int, float]:
    if isinstance(model, PLDA):  # a speaker's vectors may be in several files
        inputs = inputs_for(model, options.data, options)
        n_rows = sum(len(part.values) for part in inputs)
        return n_rows, n_rows * model.score(*gather(model, inputs)[0])
    parts = [results.numbers for results in _results(model, options, of_sequences, False)]
    return sum(p["rows"].sum() for p in parts), sum(p["log_likelihood"].sum() for p in parts)


def _sequence_scores(model: Family, part: Part, **channels: Any) -> np.ndarray:
    if isinstance(model, BaseHMM):
        return model.score_sequences(part.values, part.lengths, **channels)
    if isinstance(model, PLDA):
        return np.array([model.log_marginal(rows) for _, rows in part.sequences()])
    if isinstance(model, TotalVariability):
        return np.array([len(rows) * model.score([rows]) for _, rows in part.sequences()])
    scores = model.score_samples(part.values, **channels)
    return np.add.reduceat(scores, part.starts, dtype=np.float64)


def predict(options: argparse.Namespace) -> None:
    """Write what the model infers of each row or, for i-vectors, of each sequence."""
    model = load_model(options.model, ubm=options.ubm)
    if options.probabilities and not isinstance(model, BaseMixture | BaseHMM):
        raise UsageError("--probabilities is for mixtures and HMMs.")

    def compute(part: Part, **channels: Any) -> Columns:
        if isinstance(model, TotalVariability):
            return _numbered("ivector", model.transform(part.values, part.lengths))
        if isinstance(model, FactorAnalysis | PLDA):
            return _numbered("factor", model.transform(part.values))
        data = (part.values, part.lengths) if isinstance(model, BaseHMM) else (part.values,)
        labels = {_label_name(model): model.predict(*data, **channels)}
        return labels | (
            _numbered("p", model.predict_proba(*data, **channels)) if options.probabilities else {}
        )

    is_by_row = not isinstance(model, TotalVariability)
    write_results(options.output, _results(model, options, compute, is_by_row))


def _results(
    model: Family, options: argparse.Namespace, compute: Callable[..., Columns], is_by_row: bool
) -> Iterator[Results]:
    """Yield what `compute` gives for each part, in the order of the file, with keys and text."""
    inputs = inputs_for(model, options.data, options)
    for path in each(inputs.paths, options):
        for part in inputs.read(path):
            with concerning(repr(path)):
                numbers = compute(part, **part_channels(inputs, [part]))
            keys, kept = np.array(part.keys, object), part.kept
            if is_by_row:
                rows = slice(None) if part.order is None else np.argsort(part.order)
                keys = np.repeat(keys, part.lengths)[rows]
                numbers = {name: column[rows] for name, column in numbers.items()}
            else:
                firsts = part.starts if part.order is None else part.order[part.starts]
                kept = {name: column[firsts] for name, column in kept.items()}
            has_key = part.is_keyed or len(inputs.paths) > 1 or not is_by_row
            name = inputs.sequence_name or "key"
            yield Results(numbers, ({name: keys} if has_key else {}) | kept, keys)


def sample(options: argparse.Namespace) -> None:
    """Write rows drawn from a model."""
    model = load_model(options.model, *ROW_MODELS)
    if options.labels and isinstance(model, FactorAnalysis):
        raise UsageError("--labels is for mixtures and HMMs.")
    given, keywords = _rows_to_draw_for(model, options.covariates, options.groups)
    drawn = model.sample(options.n, random_state=options.seed, **keywords)
    X, labels = drawn if isinstance(drawn, tuple) else (drawn, None)
    names = column_names(model)
    is_named = all(names) and len(set(names)) == X.shape[1]
    numbers = dict(zip(names, X.T, strict=True)) if is_named else _numbered("x", X)
    if X.dtype == object:  # with symbols, each column has a type of its own
        numbers = {name: np.array(cells.tolist()) for name, cells in numbers.items()}
    if options.labels:
        name = _label_name(model)
        numbers[f"{name}_" if name in numbers else name] = np.asarray(labels)
    beside = {name: cells[: len(X)] for name, cells in given.items() if name not in numbers}
    write_results(options.output, [Results(numbers | beside)])


def _rows_to_draw_for(model: Family, path: str | None, groups: str | None) -> tuple[Columns, dict]:
    """Return a table's covariate and group columns, and the keywords that pass them to `sample`."""
    names = covariate_names(model)
    if names and not path:
        raise UsageError(f"The model depends on {names[0]!r}: give --covariates TABLE, not -n.")
    if not path:
        if groups:
            raise UsageError(
                "--groups names a column of a table. Give --covariates TABLE instead of -n."
            )
        return {}, {}
    groups = grouping_column(model) if groups is None else groups
    if isinstance(model, FactorAnalysis) or not (names or groups):
        raise UsageError("The model has no covariates: give -n.")
    wanted = list(dict.fromkeys([*names, groups] if groups else names))
    columns = read_table(path, [], covariates=wanted, text=True).covariates
    if not columns:
        raise ValueError(f"There is no column {groups!r}, and the model has no covariates.")
    given = {name: columns[name] for name in names} or None
    return columns, {"covariates": given, "groups": columns.get(groups or "")}


def info(options: argparse.Namespace) -> None:
    """Print what a file holds, with standard errors if the training data are given."""
    limit = None if options.all else 20
    if options.errors:
        model = load_model(options.model, *ROW_MODELS)
        data, channels = gather(model, inputs_for(model, options.errors, options))
        keywords = {"method": options.method, "random_state": options.seed, **channels}
        print(model.standard_errors(*data, **keywords).summary(limit))
        return
    if options.method:
        raise UsageError("--method needs --errors DATA.")
    stored = load_model(options.model, object, ubm=options.ubm)
    print(stored.summary(limit) if hasattr(stored, "summary") else stored)


def _label_name(model: Family) -> str:
    return "state" if isinstance(model, BaseHMM) else "component"


def _numbered(prefix: str, matrix: np.ndarray) -> Columns:
    return {f"{prefix}{index}": column for index, column in enumerate(np.asarray(matrix).T)}
