"""How many threads a pass may use."""

import functools
import math
import os
import sys
from contextvars import ContextVar
from pathlib import Path

from . import cpu

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.release_threads)

# The `n_threads` of the estimator that is at work in this Python thread.
chosen_count: ContextVar[int | None] = ContextVar("chosen_count", default=None)

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


@functools.cache
def cgroup_quota(root: str = "/sys/fs/cgroup") -> int:
    """Return how many cores a container's quota amounts to, under cgroups v2 or v1."""
    for names in _QUOTA_FILES:
        try:
            quota, period = " ".join(Path(root, name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdigit():
            return math.ceil(int(quota) / int(period))
    return sys.maxsize


def thread_count() -> int:
    """Return `chosen_count`, or else OpenMP's limit within the cgroup's."""
    return chosen_count.get() or min(cpu.max_threads(), cgroup_quota())
