"""Fits beyond memory and on Dask. The "peer" of each row is fastem itself, without that burden."""

import contextlib
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import fastem

from .harness import Row, check_agreement

ROWS = ("L1", "L2", "L3", "L4")
ON_REQUEST = ("L1",)  # it writes 8 GB
D, FILE_ROWS, N_ITER = 40, 625_000, 3  # 100 MB to a file
N_WORKERS = 2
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


def iteration_time(model, X, clock=time.perf_counter):
    stamps = []
    model.fit(X, callback=lambda _: stamps.append(clock()))
    return np.median(np.diff(stamps))


def busy_time(K, n_rows):
    """Time an iteration in one process, while the other workers do the same."""
    return iteration_time(ubm(K, 4, n_threads=1, accelerate=False), features(K, n_rows, 3))


@contextlib.contextmanager
def local_client():
    import distributed

    with (
        distributed.LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def chunked(K, n_rows, n_chunks):
    import dask
    import dask.array as da

    chunks = [dask.delayed(features)(K, n_rows, seed) for seed in range(n_chunks)]
    return da.concatenate([da.from_delayed(chunk, (n_rows, D), np.float32) for chunk in chunks])


def overhead(name, per_worker, K=1024):
    with local_client() as client:
        n_rows = int(200_000 / max(client.run(busy_time, K, 200_000).values()))  # a second's worth
        alone = max(client.run(busy_time, K, n_rows).values())
        X = chunked(K, n_rows // per_worker, per_worker * N_WORKERS)
        ours = iteration_time(ubm(K, 6, accelerate=False), X)
    work = (
        f"UBM, K {K}, an iteration on {N_WORKERS} workers, each with {n_rows} rows in "
        f"{per_worker} chunk(s): {ours / alone - 1:.1%} overhead"
    )
    return Row(name, work, "float32", ours, alone, 1 / 1.15)


def scheduling(K=1024, n_chunks=64):
    """Time this process, which is the client and the scheduler: they do not scale out."""
    with local_client() as client:
        X = chunked(K, 20 * K, n_chunks)
        ours = iteration_time(ubm(K, 4, accelerate=False), X, time.process_time)
        alone = max(client.run(busy_time, K, 20 * K * n_chunks // N_WORKERS).values())
    work = f"Scheduling that in {n_chunks} chunks: {1e3 * ours / n_chunks:.2g} ms of CPU for each"
    return Row("L4", work, "float32", ours, alone)


def run(name):
    if name == "L1":
        with tempfile.TemporaryDirectory() as folder:
            yield from_files(write_files(folder, 80))
    else:
        yield scheduling() if name == "L4" else overhead(name, 1 if name == "L2" else 8)
