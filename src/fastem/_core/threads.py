"""How many threads a pass may use. CPU quotas and other processes' load are read only on Linux."""

import contextlib
import functools
import itertools
import math
import os
import sys
import threading
import time
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

from . import cpu

# The `n_threads` of the estimator that is running in this Python thread.
chosen_count: ContextVar[int | None] = ContextVar("chosen_count", default=None)

# For cgroups v2 and v1: the controller, and the files that hold the quota and its period.
QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}

# The time over which the load is measured, in seconds. The system counts CPU time in hundredths of
# a second, which sets the lower limit. Beyond the upper limit a reading is out of date, and a pass
# that long loses little by sharing its cores.
SHORTEST_WINDOW, LONGEST_WINDOW = 0.1, 0.5
USER, NICE, SYSTEM = 1, 2, 3  # the columns of /proc/stat


@functools.cache
def cgroup_quota(root: str = "/") -> int:
    """Return the tightest CPU quota, in cores, of this process's cgroup and its ancestors."""
    paths, least = dict.fromkeys(QUOTA_FILES, "/"), sys.maxsize
    with contextlib.suppress(OSError):
        for line in Path(root, "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path)
    for controller, names in QUOTA_FILES.items():
        own = PurePosixPath(paths[controller].lstrip("/"))
        for group in own, *own.parents:  # a container sees only some of these
            folder = Path(root, "sys/fs/cgroup", controller, group)
            with contextlib.suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota.isdigit():
                    least = min(least, math.ceil(int(quota) / int(period)))
    return least


class Neighbours:
    """Measures how many of this process's cores other processes are using.

    Threads wait for each other many times in a fit. If one has lost its core, the others spin
    until it is back, so more threads than free cores are far slower than fewer.
    """

    def __init__(self, path: str = "/proc/stat") -> None:
        self.path = path
        self.restart()

    def restart(self) -> None:
        """Forget what was measured, as a forked child must."""
        self.free, self.reading = sys.maxsize, (time.monotonic(), *self._read())

    def free_cores(self) -> int:
        """Return the cores that others have lately left free, or no limit if they took none."""
        then, cores_then, used_then = self.reading
        if (window := time.monotonic() - then) >= SHORTEST_WINDOW:
            cores, used = self._read()
            is_comparable = cores and cores == cores_then and window <= LONGEST_WINDOW
            taken = round((used - used_then) / window) if is_comparable else 0
            self.free = max(1, len(cores) - taken) if taken > 0 else sys.maxsize
            self.reading = then + window, cores, used
        return self.free

    def are_busy(self) -> bool:
        """Return whether others have lately taken any core."""
        return self.free_cores() < sys.maxsize

    def _read(self) -> tuple[set[str], float]:
        """Return the cores that this process may use, and the seconds that others spent there."""
        if sys.platform != "linux":
            return set(), 0.0
        try:
            with open(self.path) as file:
                rows = [line.split() for line in itertools.takewhile(_is_core, file)]
        except OSError:
            return set(), 0.0
        cores = {f"cpu{i}" for i in os.sched_getaffinity(0)}
        # Ignore low-priority (nice) processes, which yield to this one, unless it is nice too.
        columns = [USER, NICE, SYSTEM] if os.nice(0) > 0 else [USER, SYSTEM]
        ticks = sum(int(row[column]) for row in rows if row[0] in cores for column in columns)
        return cores, ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _is_core(line: str) -> bool:
    return line.startswith("cpu")


class _OpenMP(threading.local):
    """OpenMP's limit, which each Python thread has for itself.

    A BLAS that is built on OpenMP obeys the same limit. So while BLAS is limited to one thread, the
    kernels use the limit that was in force before.
    """

    n_holds, former_limit = 0, 0

    def limit(self) -> int:
        return self.former_limit if self.n_holds else cpu.max_threads()

    def hold(self) -> None:
        if not self.n_holds:
            self.former_limit = cpu.exchange_max_threads(1)
        self.n_holds += 1

    def release(self) -> None:
        self.n_holds -= 1
        if not self.n_holds:
            cpu.exchange_max_threads(self.former_limit)


openmp, neighbours = _OpenMP(), Neighbours()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.release_threads, after_in_child=neighbours.restart)


def thread_count() -> int:
    """Return `chosen_count`, or else OpenMP's limit within the quota and the free cores."""
    return chosen_count.get() or min(openmp.limit(), cgroup_quota(), neighbours.free_cores())
