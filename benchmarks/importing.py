"""The time that `import fastem` takes in a new interpreter, beside NumPy and scipy.linalg."""

import os
import subprocess
import sys
import tempfile

from .harness import Row

ROWS = ["I1"]
TIMED = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def run(name):
    with tempfile.TemporaryDirectory() as cache:
        # Both get compiled bytecode, as they have after an installation.
        variables = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def seconds(modules):
            command = [sys.executable, "-c", TIMED.format(modules)]
            return min(float(subprocess.check_output(command, env=variables)) for _ in range(8))

        ours, theirs = seconds("fastem"), seconds("numpy, scipy.linalg")
    yield Row(
        name, "Import; the peer is NumPy and scipy.linalg", "", ours, theirs, round(1 / 1.5, 2)
    )
