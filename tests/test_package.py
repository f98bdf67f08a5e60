"""What importing the package does, and what it says about itself."""

import subprocess
import sys
from typing import get_args

import pytest
from threadpoolctl import threadpool_limits

import fastem
from fastem._core import INSTRUCTION_SET
from fastem.aliases import CovarianceType, InitMethod
from fastem.docstrings import entries, sections
from fastem.parameters.covariances import FORMS
from fastem.start.mixture import INIT_METHODS


def test_show_config(capsys):
    with threadpool_limits(1):
        fastem.show_config()
    lines = dict(line.split(":", 1) for line in capsys.readouterr().out.splitlines())
    assert lines["fastem"].strip() == fastem.__version__
    assert lines["instruction set"].split()[0] == INSTRUCTION_SET
    assert int(lines["threads"]) == 1
    assert {"BLAS", "OpenMP"} <= set(lines)


def test_the_import_leaves_out_what_is_slow_or_optional():
    command = [sys.executable, "-c", "import fastem, sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    slow = {"scipy.linalg", "scipy.sparse", "scipy.special", "scipy.stats", "tqdm", "threadpoolctl"}
    optional = {"dask", "matplotlib", "pandas", "polars", "pyarrow", "sklearn", "soundfile"}
    assert not (slow | optional) & set(loaded)


def test_every_listed_name_exists():
    assert {"plot", "GaussianHMM"} <= set(dir(fastem))
    assert all(hasattr(fastem, name) for name in dir(fastem))
    with pytest.raises(AttributeError, match="no attribute 'plots'"):
        _ = fastem.plots


def test_the_import_lets_two_copies_of_openmp_share_a_process(monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    command = [sys.executable, "-c", "import fastem, os; print(os.environ['KMP_DUPLICATE_LIB_OK'])"]
    assert subprocess.check_output(command, text=True).strip() == "True"


def test_type_checkers_accept_just_the_options_that_work():
    assert {name for part in get_args(CovarianceType) for name in get_args(part)} == set(FORMS)
    assert get_args(InitMethod) == INIT_METHODS


def test_shared_descriptions_are_shown_in_full():
    def described(item):
        return {name: e for e in entries(sections(item)["Parameters"]) for name in e.names}

    threads = described(fastem.PoissonHMM)["n_threads"]  # by way of GaussianHMM
    assert threads == described(fastem.GaussianMixture)["n_threads"]
    assert "number of threads" in threads.description
    assert described(fastem.HMM.score)["groups"] == described(fastem.HMM.fit)["groups"]
