"""Print the lowest version that pyproject.toml allows of each package, as constraints for pip."""

import re
import tomllib
from pathlib import Path

DEVELOPMENT = "all", "docs", "test"  # extras that promise users nothing of their own

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
requirements = settings["build-system"]["requires"] + settings["project"]["dependencies"]
for extra, own in settings["project"]["optional-dependencies"].items():
    if extra not in DEVELOPMENT:
        requirements += own
for requirement in requirements:
    if not (found := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
        raise SystemExit(f"{requirement!r} declares no lowest version.")
    print(f"{found[1]}=={found[2]}")
