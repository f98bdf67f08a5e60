"""Working memory on large data, and how soon Ctrl-C acts. Linux only.

python -m benchmarks.limits
"""

import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import fastem

from .workloads import regimes, speech


def private_megabytes():
    """The process's own memory, without the pages of mapped files."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1000


def working_memory(job):
    """Run the job in a child, and print the most memory that it adds."""
    if os.fork():
        return os.wait()
    before, started = private_megabytes(), time.perf_counter()
    thread, peak = threading.Thread(target=job), before
    thread.start()
    while thread.is_alive():
        peak = max(peak, private_megabytes())
        time.sleep(0.001)
    print(f"{peak - before:.0f} MB, {time.perf_counter() - started:.1f} s", flush=True)
    os._exit(0)


def interruption_delay(job):
    delays = []
    for wait in (0.3, 0.55, 0.9):
        threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
        started = time.perf_counter()
        try:
            job()
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - started - wait)
    return max(delays)


def main():
    rows = speech(102_400, 39).astype(np.float32)
    mixture = fastem.GaussianMixture(256, covariance_type="diag", max_iter=3, tol=0, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            np.save(path := Path(folder, f"{copies}.npy"), np.tile(rows, (copies, 1)))
            print(f"Mixture on a memmap of {copies} x G1's size: ", end="", flush=True)
            working_memory(lambda path=path: mixture.fit(np.load(path, mmap_mode="r")))

    series = np.tile(regimes(1_000_000, 1, 8)[0].astype(np.float32), (100, 1))
    print("HMM, 8 states, one sequence of 100 million frames: ", end="", flush=True)
    working_memory(lambda: fastem.GaussianHMM(8, n_iter=3, tol=0, random_state=0).fit(series))

    rows = np.tile(rows, (10, 1))
    for name, job in {
        "mixture": lambda: fastem.GaussianMixture(256).fit(rows),
        "HMM": lambda: fastem.GaussianHMM(64).fit(rows),
        "long HMM": lambda: fastem.GaussianHMM(8).fit(series),
    }.items():
        print(f"Ctrl-C in a large {name} fit: {interruption_delay(job):.3f} s")


if __name__ == "__main__":
    main()
