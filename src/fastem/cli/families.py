"""The options that choose an emission and its covariates, and the emission that they describe."""

import argparse
from collections.abc import Callable
from typing import Literal

from .. import emissions
from .messages import UsageError
from .options import Parser, parse_names

EMISSIONS: dict[str, Callable[..., emissions.Emission]] = {
    "gaussian": emissions.Gaussian,
    "student": emissions.StudentT,
    "poisson": emissions.Poisson,
    "negative-binomial": emissions.NegativeBinomial,
    "bernoulli": emissions.Bernoulli,
    "binomial": emissions.Binomial,
    "categorical": emissions.Categorical,
    "gamma": emissions.Gamma,
    "lognormal": emissions.LogNormal,
    "weibull": emissions.Weibull,
    "beta": emissions.Beta,
    "von-mises": emissions.VonMises,
    "wrapped-cauchy": emissions.WrappedCauchy,
    "von-mises-fisher": emissions.VonMisesFisher,
}
INFLATED = "zero-inflated-"
WITH_COVARIANCES = ("gaussian", "student")


def add_families(parser: Parser, is_sequential: bool) -> None:
    """Add the options for the emission, the covariates and the groups."""
    parser.add_argument(
        "--emission",
        type=parse_emission,
        metavar="FAMILY",
        help=f"the distribution: {', '.join(EMISSIONS)}, or a name such as {INFLATED}poisson. "
        "step=gamma,angle=von-mises gives one for each column. auto chooses one for each column, "
        "and reads text as categories (default: gaussian)",
    )
    add = parser.add_argument_group("covariates and groups").add_argument
    several = {"--covariates": "the transitions" if is_sequential else "the weights"}
    several |= {"--start-covariates": "the initial state"} if is_sequential else {}
    for option, part in (several | {"--regressors": "the emission"}).items():
        add(option, type=parse_names, metavar="COLUMNS", help=f"columns that affect {part}")
    add("--offset", metavar="COLUMN", help="a regressor whose coefficient is 1")
    add(
        "--trials",
        metavar="COLUMN",
        help="the column with the number of binomial trials, or that number",
    )
    meaning = "the same as --sequence" if is_sequential else "a group's rows share one component"
    add("--groups", metavar="COLUMN", help=f"names each row's group: {meaning}")


def parse_emission(text: str) -> str | dict[str, str]:
    """Read a family, or a family for each of several columns."""
    if text == "auto":
        return text
    items = [item.rpartition("=") for item in parse_names(text)]
    for _, _, name in items:
        if name.removeprefix(INFLATED) not in EMISSIONS:
            raise argparse.ArgumentTypeError(
                f"invalid choice: {name!r} (choose from {', '.join(EMISSIONS)}, auto)"
            )
    if len(items) == 1 and not items[0][0]:
        return items[0][2]
    by_column = {column: name for column, _, name in items if column}
    if len(by_column) < len(items):
        raise argparse.ArgumentTypeError(f"expected COLUMN=FAMILY for each column, not {text!r}")
    return by_column


def family_names(options: argparse.Namespace) -> list[str]:
    """Return the families that the options name."""
    chosen = getattr(options, "emission", None) or "gaussian"
    return list(chosen.values()) if isinstance(chosen, dict) else [chosen]


def emission_covariates(options: argparse.Namespace) -> list[str]:
    """Return the columns on which the options make the emission depend."""
    regressors, offset, trials = (vars(options).get(n) for n in ("regressors", "offset", "trials"))
    others = offset, None if trials and trials.isdecimal() else trials
    return [*(regressors or ()), *filter(None, others)]


def chosen_emission(options: argparse.Namespace) -> emissions.Emission | Literal["auto"]:
    """Return the emission that the options describe, or "auto"."""
    names = [name.removeprefix(INFLATED) for name in family_names(options)]
    if options.covariance and not set(names) & set(WITH_COVARIANCES):
        raise UsageError(f"--covariance does not apply to --emission {names[0]}. Remove it.")
    if ("binomial" in names) != bool(options.trials):
        raise UsageError("Give both --emission binomial and --trials, or neither.")
    if options.offset and not options.regressors:
        raise UsageError("--offset needs --regressors.")
    if names == ["auto"]:
        if options.regressors:
            raise UsageError("With --regressors, name the family in --emission.")
        return "auto"
    if not isinstance(options.emission, dict):
        return _family(options.emission or "gaussian", options)
    members = [(_family(name, options), [column]) for column, name in options.emission.items()]
    return emissions.Product(members)


def _family(name: str, options: argparse.Namespace) -> emissions.Emission:
    base, settings = name.removeprefix(INFLATED), dict[str, object]()
    if base in WITH_COVARIANCES and options.covariance:
        settings["covariance_type"] = options.covariance[0]
    elif base == "gaussian" and options.kind == "hmm":
        settings["covariance_type"] = "diag"  # as in a GaussianHMM
    elif base == "binomial":
        settings["n_trials"] = int(options.trials) if options.trials.isdecimal() else options.trials
    family = EMISSIONS[base](**settings)
    if options.regressors:
        family = emissions.Regression(family, options.regressors, offset=options.offset)
    return family if base == name else emissions.ZeroInflated(family)
