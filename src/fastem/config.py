"""What this installation computes with."""

import importlib
import platform
import sys

from ._core import INSTRUCTION_SET, cpu, thread_count


def show_config() -> None:
    """Print the versions, CPU instruction set, threads and BLAS in use, for a bug report."""
    from threadpoolctl import threadpool_info

    importlib.import_module("scipy.linalg")  # its BLAS must be loaded in order to be found
    pools = sorted(threadpool_info(), key=lambda pool: pool["user_api"])
    lines = [
        *((name, sys.modules[name].__version__) for name in ("fastem", "numpy", "scipy")),
        ("Python", f"{platform.python_version()} on {platform.platform()}"),
        ("instruction set", f"{INSTRUCTION_SET} (of {', '.join(cpu.instruction_sets())})"),
        ("threads", thread_count()),
        *(_describe(pool) for pool in pools),
    ]
    for name in ("BLAS", "OpenMP"):
        if name not in dict(lines):
            lines.append((name, "none that threadpoolctl can control"))
    print("\n".join(f"{name + ':':17}{value}" for name, value in lines))


def _describe(pool: dict) -> tuple[str, str]:
    library = " ".join(filter(None, map(pool.get, ("internal_api", "version", "architecture"))))
    kind = "BLAS" if pool["user_api"] == "blas" else "OpenMP"
    return kind, f"{library}, {pool['num_threads']} thread(s), {pool['filepath']}"
