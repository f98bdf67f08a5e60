"""Fast EM for latent-variable models, right by default."""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

# The wheels for Windows and macOS hold LLVM's OpenMP, which otherwise aborts the process if another
# package, such as PyTorch, has loaded its own copy. scikit-learn and threadpoolctl set this too.
os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")

from . import bayes, discriminative, em, emissions, exceptions, hmm, mixture, subspace, vhmm
from .config import show_config
from .data import Batch, Source
from .discriminative import GenerativeClassifier, NoiseContrastive
from .docstrings import expand_references
from .em import Statistics, load
from .estimator.selection import Selection, select
from .hidden.logit import Logit
from .hmm import (
    GMMHMM,
    HMM,
    CategoricalHMM,
    GaussianHMM,
    MultinomialHMM,
    PoissonHMM,
    VariationalCategoricalHMM,
    VariationalGaussianHMM,
)
from .mixture import BayesianGaussianMixture, GaussianMixture, Mixture
from .mixture.many import fit_many
from .storage.files import LAZY_PACKAGES
from .subspace import PLDA, FactorAnalysis, TotalVariability
from .uncertainty.errors import StandardErrors
from .uncertainty.testing import BootstrapTest, bootstrap_test

if TYPE_CHECKING:
    from . import io as io
    from . import plot as plot
    from . import speech as speech

vars(em).update(Selection=Selection, select=select)
LAZY_PACKAGES.append(f"{__name__}.speech")

_LAZY = "io", "plot", "speech"  # loaded on first use, to keep `import fastem` quick

__version__ = "0.1.0"

__all__ = [
    "GMMHMM",
    "HMM",
    "PLDA",
    "Batch",
    "BayesianGaussianMixture",
    "BootstrapTest",
    "CategoricalHMM",
    "FactorAnalysis",
    "GaussianHMM",
    "GaussianMixture",
    "GenerativeClassifier",
    "Logit",
    "Mixture",
    "MultinomialHMM",
    "NoiseContrastive",
    "PoissonHMM",
    "Source",
    "StandardErrors",
    "Statistics",
    "TotalVariability",
    "VariationalCategoricalHMM",
    "VariationalGaussianHMM",
    "bayes",
    "bootstrap_test",
    "discriminative",
    "em",
    "emissions",
    "exceptions",
    "fit_many",
    "hmm",
    "load",
    "mixture",
    "select",
    "show_config",
    "subspace",
    "vhmm",
]
expand_references(__name__, *(module.__name__ for module in (bayes, em, emissions, hmm, subspace)))


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
