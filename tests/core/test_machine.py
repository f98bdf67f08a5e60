"""Choosing the instruction set and the number of threads."""

import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from fastem._core import cpu, thread_count
from fastem._core.threads import cgroup_quota
from fastem.estimator.threads import on_threads


def import_with(instruction_set):
    code = "from fastem._core import kernels; print(kernels().__name__)"
    environment = {**os.environ, "FASTEM_ISA": instruction_set}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("wanted", "chosen"), [("", cpu.instruction_sets()[-1]), ("baseline", "baseline")]
)
def test_the_best_variant_is_loaded_unless_another_is_asked_for(wanted, chosen):
    assert f"kernels_{chosen}_float64" in import_with(wanted).stdout


def test_an_unsupported_variant_is_refused():
    result = import_with("avx1024")
    assert result.returncode == 1
    assert "ImportError: FASTEM_ISA is 'avx1024'" in result.stderr


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, sys.maxsize),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, sys.maxsize),
        ({}, sys.maxsize),
    ],
)
def test_cgroup_quota(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cgroup_quota(str(tmp_path)) == cores


def test_threadpoolctl_sets_the_default_thread_count():
    with threadpool_limits(1, "openmp"):
        assert thread_count() == 1
        with on_threads(3):
            assert thread_count() == 3
