"""Requests that cannot fit in memory are refused before anything large is made."""

import tracemalloc

import numpy as np
import pytest

import fastem
from fastem.data.memory import available_memory

RNG = np.random.default_rng(0)
WIDE, LONG = RNG.normal(size=(8, 6000)), RNG.normal(size=(50_000, 1))


def mixture(K=2000):
    return fastem.GaussianMixture.from_parameters(np.ones(K) / K, LONG[:K], np.ones((K, 1, 1)))


def hmm(K=50):
    model = fastem.GaussianHMM(K)
    model.startprob_, model.transmat_ = np.ones(K) / K, np.ones((K, K)) / K
    model.means_, model.covars_ = LONG[:K], np.ones((K, 1))
    return model


REQUESTS = {
    "covariances": lambda: fastem.GaussianMixture(4).fit(WIDE),
    "posteriors of covariances": lambda: fastem.BayesianGaussianMixture(4).fit(WIDE),
    "states": lambda: fastem.GaussianHMM(20_000).fit(LONG),
    "symbols": lambda: fastem.CategoricalHMM(4, n_features=9_000_001).fit([[0], [3], [1], [1]]),
    "factors": lambda: fastem.FactorAnalysis().fit(WIDE),
    "PLDA": lambda: fastem.PLDA().fit(WIDE, np.arange(8) // 2),
    "i-vectors": lambda: fastem.TotalVariability(mixture(), 1000).fit([LONG[:9]] * 2),
    "posteriors": lambda: mixture().predict_proba(LONG),
    "transitions": lambda: hmm().expected_transitions(LONG, per_step=True),
    "paths": lambda: hmm().sample_paths(LONG, n_paths=10**6),
    "forecast": lambda: hmm().forecast(LONG[:5], n_steps=10**9),
    "rows": lambda: mixture().sample(10**12),
    "frames": lambda: hmm().sample(10**12),
    "copy": lambda: mixture().score(np.broadcast_to(1, (10**10, 1))),
    "trials": lambda: fastem.PLDA.from_parameters([0], [[1]], [[1]]).llr(LONG, LONG),
    "utterances": lambda: fastem.subspace.baum_welch(mixture(), LONG, np.ones(len(LONG), int)),
}


@pytest.mark.parametrize("request_", REQUESTS.values(), ids=REQUESTS)
def test_a_request_is_refused_with_its_size(request_, monkeypatch):
    monkeypatch.setattr("fastem.data.memory.available_memory", lambda: 5e8)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"would need [\d.]+ [MGT]B .* only 500 MB"):
            request_()
        assert tracemalloc.get_traced_memory()[1] < 3e7
    finally:
        tracemalloc.stop()


def test_this_system_says_how_much_is_free():
    assert 1e7 < available_memory() < 1e14


def test_a_real_rlimit():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (2**33, limits[1]))
    try:
        assert available_memory() < 2**33
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 1024 * 9000),
        ({"proc/self/limits": "Max address space   5000000  unlimited  bytes"}, 5e6 - 1024 * 100),
        (
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "7000\n",
                "sys/fs/cgroup/job/memory.stat": "anon 1000\nfile 5000\n",
            },
            6000,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/name\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "7000\n",
                "sys/fs/cgroup/memory/memory.stat": "total_cache 4000\ntotal_rss 2000\n",
            },
            5000,
        ),
    ],
    ids=["machine", "rlimit", "cgroup v2", "cgroup v1"],
)
def test_the_tightest_limit_counts(files, expected, tmp_path):
    machine = {"proc/meminfo": "MemAvailable:  8000 kB\nSwapFree:  1000 kB\n"}
    for name, text in (machine | {"proc/self/status": "VmSize:\t100 kB\n"} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == expected
