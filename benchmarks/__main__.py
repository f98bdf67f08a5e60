"""Print fastem's times beside its peers', after checking that their results agree."""

import argparse
import fnmatch
import logging
import warnings

from fastem._core import INSTRUCTION_SET, thread_count

from . import discriminative, hmms, jobs, mixtures, subspaces, variational
from .harness import HEADER

modules = mixtures, hmms, jobs, subspaces, variational, discriminative
runners = {name: module.run for module in modules for name in module.ROWS}
parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("rows", nargs="*", default=["*"], help=f"patterns among {', '.join(runners)}")
patterns = parser.parse_args().rows

warnings.simplefilter("ignore")  # the peers object to being stopped after a few iterations
logging.disable()
print(f"{INSTRUCTION_SET}, {thread_count()} threads\n\n{HEADER}")
for name, run in runners.items():
    if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
        for row in run(name):
            print(row, flush=True)
