"""Writes the archives. In tests/, with the release installed: python -m released.record

The archives are a promise to users, so a test that fails is no reason to write them again. This
adds the cases that they lack, and leaves the others as they are.
"""

import io
import json
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
from released import saved, steps
from released.answers import HERE, members, plain

import fastem

RELEASE = "0.1.0"


def require_acceleration(path):
    with np.load(path) as archive:
        state = json.loads(archive["fastem"].item())["content"]["object"][1]
    climb = state["climb"]["dict"]
    assert not climb["converged"], f"{path} is at its end"
    assert climb["_accelerator"]["object"][1]["n_steps"] > 1, f"{path} is not yet accelerated"


def files_of(name):
    case = saved.CASES[name]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        case.write(folder)
        files = {f"{name}/{path.name}": path.read_bytes() for path in sorted(folder.iterdir())}
        if name.startswith("checkpoint"):
            require_acceleration(folder / "checkpoint.npz")
        return files | {f"{name}.json": json.dumps(plain(case.ask(folder, fastem.load))).encode()}


def steps_of(name):
    return {f"{name}.json": json.dumps(plain(steps.CASES[name]())).encode()}


def main():
    if fastem.__version__ != RELEASE or Path(fastem.__file__).is_relative_to(
        HERE.parents[1] / "src"
    ):
        raise SystemExit(f"Run this with fastem {RELEASE} as it was released.")
    warnings.simplefilter("error")
    for path, cases, record in [
        ("files.tar.xz", saved.CASES, files_of),
        ("steps.tar.xz", steps.CASES, steps_of),
    ]:
        contents = members(path) if (HERE / path).exists() else {}
        for name in cases:
            if f"{name}.json" not in contents:
                contents |= record(name)
        with tarfile.open(
            HERE / path, "w:xz"
        ) as archive:  # the files are much alike, so they pack well
            for name, content in contents.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main()
