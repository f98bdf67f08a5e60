"""Choosing the instruction set and the number of threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from fastem._core import cpu, thread_count, threads
from fastem._core.blas import serial_blas
from fastem._core.threads import cgroup_quota, openmp
from fastem.estimator.threads import on_threads, with_blas_alike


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
    ("own", "files", "quota"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, sys.maxsize),
        ("0::/a/b", {"a/b/cpu.max": "3 1\n", "a/cpu.max": "max 1\n", "c/cpu.max": "1 1\n"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "3 1\n", "a/cpu.max": "2 1\n"}, 2),
        ("0::/seen/from/the/host", {"cpu.max": "4 1\n"}, 4),
        ("", {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "1\n"}, sys.maxsize),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/job\n0::/",
            {"cpu/job/cpu.cfs_quota_us": "5\n", "cpu/job/cpu.cfs_period_us": "1\n"},
            5,
        ),
        ("", {}, sys.maxsize),
    ],
)
def test_cgroup_quota(own, files, quota, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": own} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quota(str(tmp_path)) == quota


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports each core's load")
@pytest.mark.parametrize(
    ("seconds", "user", "nice", "own", "free"),
    [
        (0.2, 20, 0, 0.8, sys.maxsize),  # our own threads
        (0.2, 20, 0, 0.6, 3),
        (0.2, 20, 0, 0.02, 1),
        (0.2, 0, 20, 0.0, sys.maxsize),  # which gives way
        (0.01, 1, 0, 0.0, sys.maxsize),  # too soon to tell
        (9.0, 900, 0, 0.0, sys.maxsize),  # too long ago
    ],
)
def test_cores_that_others_take(seconds, user, nice, own, free, tmp_path, monkeypatch):
    def set_clocks(wall, process, *ticks):
        clocks = SimpleNamespace(monotonic=lambda: wall, process_time=lambda: process)
        monkeypatch.setattr(threads, "time", clocks)
        lines = [f"cpu{i} {ticks[0]} {ticks[1]} 0 77\n" for i in ("", *range(8))]
        (tmp_path / "stat").write_text("".join(lines) + "intr 5\n")

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6})
    monkeypatch.setattr(os, "nice", lambda _: 0)
    set_clocks(0, 0, 0, 0)
    neighbours = threads.Neighbours(str(tmp_path / "stat"))
    set_clocks(seconds, own, user, nice)
    assert neighbours.free_cores() == free
    set_clocks(seconds + 0.3, own, user, nice)
    assert neighbours.free_cores() == sys.maxsize


def test_holding_blas_leaves_the_kernels_their_threads():
    """A BLAS on OpenMP obeys the limit of the thread that calls it, whichever came first."""

    def limits():
        with threadpool_limits(3, "openmp"):
            before = cpu.max_threads()
            with serial_blas, serial_blas:
                during = openmp.limit(), cpu.max_threads()
            return during == (before, 1) and cpu.max_threads() == before

    assert limits()
    with serial_blas, ThreadPoolExecutor(1) as pool:
        assert pool.submit(limits).result()


def test_threadpoolctl_sets_the_default_thread_count():
    with threadpool_limits(1, "openmp"):
        assert thread_count() == 1
        with on_threads(3):
            assert thread_count() == 3


@pytest.mark.parametrize(("free", "is_held"), [(1, True), (sys.maxsize, False)])
def test_blas_is_held_only_while_the_cores_are_shared(free, is_held, monkeypatch):
    monkeypatch.setattr(threads.neighbours, "free_cores", lambda: free)
    assert bool(with_blas_alike(lambda: openmp.n_holds)()) == is_held
