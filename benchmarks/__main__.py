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
on_request = {name for module in modules for name in getattr(module, "ON_REQUEST", ())}
parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
usage = f"patterns among {', '.join(runners)}; only by its name: {', '.join(sorted(on_request))}"
parser.add_argument("rows", nargs="*", default=["*"], help=usage)
patterns = parser.parse_args().rows

warnings.simplefilter("ignore")  # the peers object to being stopped after a few iterations
logging.disable()
print(f"{INSTRUCTION_SET}, {thread_count()} threads\n\n{HEADER}")
for name, run in runners.items():
    is_matched = any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
    if name in patterns or (is_matched and name not in on_request):
        for row in run(name):
            print(row, flush=True)
