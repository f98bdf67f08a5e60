"""Print fastem's times beside its peers', after checking that their results agree."""

import argparse
import fnmatch
import importlib
import logging
import pkgutil
import warnings

from fastem._core import INSTRUCTION_SET, thread_count

from . import __path__ as folder
from .harness import HEADER

names = [module.name for module in pkgutil.iter_modules(folder) if module.name != "__main__"]
modules = [importlib.import_module(f".{name}", __package__) for name in names]
runners = {name: module.run for module in modules for name in getattr(module, "ROWS", ())}
runners = dict(sorted(runners.items()))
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
