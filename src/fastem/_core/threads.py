"""How many threads a pass may use."""

import functools
import math
import os
import sys
from pathlib import Path

from . import cpu

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=cpu.release_threads)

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


def thread_count(n_threads: int | None = None) -> int:
    """Return `n_threads`, or by default OpenMP's current limit within the container's quota."""
    return n_threads or min(cpu.max_threads(), cgroup_quota())
