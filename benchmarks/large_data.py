"""Fits beyond memory and on Dask. The "peer" of each row is fastem itself, without that burden."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import fastem

from .harness import Row, check_agreement

ROWS = ("L1", "L2")
D, FILE_ROWS, N_ITER = 40, 625_000, 3  # 100 MB to a file
CAP = 10**9  # bytes of address space, which counts mapped files too


def centres(K):
    return np.random.default_rng(0).standard_normal((K, D), np.float32)


def features(K, n, seed):
    rng = np.random.default_rng(seed)
    return centres(K)[rng.integers(K, size=n)] + rng.standard_normal((n, D), np.float32)


def ubm(K, n_iter, **settings):
    return fastem.GaussianMixture.from_parameters(
        np.full(K, 1 / K),
        0.8 * centres(K),
        np.full((K, D), 2.0),
        covariance_type="diag",
        max_iter=n_iter,
        tol=0,
        **settings,
    )


def write_files(folder, n_files):
    X, paths = features(256, FILE_ROWS, 2), [Path(folder, f"{i}.npy") for i in range(n_files)]
    for index, path in enumerate(paths):
        np.save(path, X + np.float32(index / 1000))
    return paths


def timed_fit(paths, is_capped):
    """Return a whole fit's seconds, its means, and the process's peak resident bytes."""
    if is_capped:
        for path in paths:  # into the system's cache
            path.read_bytes()
        resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
        X = paths
    else:
        X = np.concatenate([np.load(path, mmap_mode="r") for path in paths])
    model, started = ubm(256, N_ITER), time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - started
    return seconds, model.means_, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def from_files(paths):
    results = []
    for is_capped in (True, False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            results.append(child.submit(timed_fit, paths, is_capped).result())
    (ours, means, peak), (peer, expected, _) = results
    check_agreement(means, expected, 1, np.float32)
    work = (
        f"UBM, K 256, {N_ITER} iterations on {len(paths) / 10:g} GB of files, capped at 1 GB: "
        f"{peer / ours:.0%} of the rate in memory, {peak / 1e6:.0f} MB resident"
    )
    return Row("L1", work, "float32", ours, peer, 0.8)


def iteration_time(model, X):
    stamps = []
    model.fit(X, callback=lambda _: stamps.append(time.perf_counter()))
    return np.median(np.diff(stamps))


def busy_time(K, n_rows):
    """Time an iteration in one process, while the other workers do the same."""
    return iteration_time(ubm(K, 4, n_threads=1, accelerate=False), features(K, n_rows, 3))


def on_dask(K=1024, n_workers=2):
    import dask
    import dask.array as da
    import distributed

    def chunked(n_rows, n_chunks):
        chunks = [dask.delayed(features)(K, n_rows, seed) for seed in range(n_chunks)]
        return da.concatenate([da.from_delayed(c, (n_rows, D), np.float32) for c in chunks])

    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        n_rows = int(200_000 / max(client.run(busy_time, K, 200_000).values()))  # a second's worth
        for per_worker in (1, 8):
            alone = max(client.run(busy_time, K, n_rows).values())
            X = chunked(n_rows // per_worker, per_worker * n_workers)
            ours = iteration_time(ubm(K, 6, accelerate=False), X)
            work = (
                f"UBM, K {K}, an iteration on {n_workers} workers, each with {n_rows} rows in "
                f"{per_worker} chunk(s): {ours / alone - 1:.1%} overhead"
            )
            yield Row("L2", work, "float32", ours, alone, 1 / 1.15)
        # With next to no data, what is left is the cost of the tasks and of their statistics.
        for n_chunks in (2, 64):
            X = chunked(10 * K, n_chunks)
            ours = iteration_time(ubm(K, 6, accelerate=False), X)
            alone = max(client.run(busy_time, K, 10 * K * n_chunks // n_workers).values())
            yield Row(
                "L2", f"The same in {n_chunks} chunks of {10 * K} rows", "float32", ours, alone
            )


def run(name):
    if name == "L2":
        yield from on_dask()
        return
    with tempfile.TemporaryDirectory() as folder:
        yield from_files(write_files(folder, 80))
