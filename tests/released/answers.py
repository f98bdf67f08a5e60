"""Turns what the public names give into plain data, and compares that with a record."""

import inspect
import json
import tarfile
from pathlib import Path

import numpy as np
import scipy.sparse

import fastem

HERE = Path(__file__).parent
TOLERANCE = 1e-7  # relative to an array's largest value; processors differ by far less
SUMS = "log_likelihood", "weight", "counts", "starts", "ends", "transitions"
BY_ARGUMENTS = (
    fastem.emissions.Emission,
    fastem.bayes.Conjugate,
    fastem.subspace.BaumWelchStatistics,
    fastem.speech.Calibration,
)


def named(item, names):
    return {name: getattr(item, name) for name in names if hasattr(item, name)}


def attributes(model):
    """The public attributes that a fit sets."""
    found = named(model, [name for name in dir(model) if name[0] != "_" and name[-1] == "_"])
    if "transform_" in found:  # eigenvectors: any sign will do, and any basis where psi is 0
        found["transform_"] = abs(model.transform_[model.psi_ > 1e-6])
    if "preprocessing_" in found:
        found["preprocessing_"] = named(model.preprocessing_, ["mean", "projection"])
        found["prior_"] = named(model.prior_, ["n_speakers", "n_contrasts"])
    return found


def plain(value):
    """Return what JSON can hold. Of an object whose class is not public, only that it is there."""
    if scipy.sparse.issparse(value):
        return {"sparse": plain(value.toarray())}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.11g}")
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return {"next": plain(value.random(2))}
    if isinstance(value, fastem.Statistics):
        return plain(named(value, SUMS))
    kind = {"class": type(value).__name__}
    if isinstance(value, fastem.emissions.Product):
        return kind | {"parts": plain([value[0], value[1]])}
    if isinstance(value, BY_ARGUMENTS):
        names = [*inspect.signature(type(value)).parameters, "rates"]  # those of the user's
        return kind | plain(named(value, [name for name in names if name != "parameters"]))
    if hasattr(value, "get_params"):
        return kind | plain({"settings": value.get_params(deep=False), **attributes(value)})
    if isinstance(value, fastem.hmm.ConvergenceMonitor):
        return plain({"history": list(value.history), **named(value, ["iter", "converged"])})
    return {}


def differences(found, recorded, tolerance=TOLERANCE, place=""):
    """Yield a line for each recorded answer that is not found. New names are no difference."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for name, value in recorded.items():
            if name not in found:
                yield f"{place}/{name} is missing"
            else:
                yield from differences(found[name], value, tolerance, f"{place}/{name}")
    elif (wanted := _numbers(recorded)) is not None and (given := _numbers(found)) is not None:
        margin = tolerance * np.max(abs(wanted), initial=1e-3, where=np.isfinite(wanted))
        if given.shape != wanted.shape or not np.allclose(given, wanted, 0, margin, equal_nan=True):
            yield f"{place} is {found}, not {recorded}"
    elif isinstance(recorded, list) and isinstance(found, list) and len(found) == len(recorded):
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            yield from differences(*pair, tolerance, f"{place}/{index}")
    elif found != recorded:
        yield f"{place} is {found!r}, not {recorded!r}"


def _numbers(value):
    try:
        array = np.array(value)
    except ValueError:  # ragged
        return None
    return array if array.dtype.kind in "if" else None


def members(archive):
    """The contents of one of the archives, by name."""
    with tarfile.open(HERE / archive) as opened:
        return {member.name: opened.extractfile(member).read() for member in opened}


def recorded(contents):
    """The answers among those contents, by case."""
    names = [name for name in contents if name.endswith(".json")]
    return {name.removesuffix(".json"): json.loads(contents[name]) for name in names}
