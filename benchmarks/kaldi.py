"""Running Kaldi's programs, and the files that they need."""

import os
import shutil
import subprocess

import numpy as np


def is_installed():
    return shutil.which("ivector-compute-plda") is not None


def run(folder, *commands):
    """Run the commands side by side, on a core each if there are several."""
    limit = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} if len(commands) > 1 else {}
    options = {"cwd": folder, "env": os.environ | limit, "stderr": subprocess.PIPE}
    jobs = [subprocess.Popen(command.split(), **options) for command in commands]
    for command, job in zip(commands, jobs, strict=True):
        messages = job.communicate()[1].decode()
        if job.returncode:
            raise RuntimeError(f"{command} failed:\n{messages[-1000:]}")


def write(path, writer, items, prefix="u"):
    import kaldi_native_io  # only the rows that have Kaldi need it

    with getattr(kaldi_native_io, writer)(f"ark:{path}") as archive:
        for index, item in enumerate(items):
            archive.write(f"{prefix}{index:07}", item)


def write_full_gmm(path, ubm):
    """Write a diagonal mixture as text, in the form that an extractor is made from."""

    def rows(matrix):
        return "[\n" + "\n".join(" ".join(map(str, row)) for row in matrix) + " ]\n"

    precisions = [[row[: j + 1] for j, row in enumerate(np.diag(p))] for p in ubm.precisions_]
    path.write_text(
        f"<FullGMM> <WEIGHTS> [ {' '.join(map(str, ubm.weights_))} ]\n"
        f"<MEANS_INVCOVARS> {rows(ubm.means_ * ubm.precisions_)}"
        f"<INV_COVARS> {''.join(map(rows, precisions))}</FullGMM>\n"
    )


def read_plda(folder, name):
    """Return the mean, the transform and psi."""
    run(folder, f"ivector-copy-plda --binary=false {name} {name}.txt")
    words = (folder / f"{name}.txt").read_text().split()
    numbers = np.array([word for word in words if word[0] not in "<[]"], float)
    d = round(np.sqrt(len(numbers) + 1)) - 1
    return numbers[:d], numbers[d:-d].reshape(d, d), numbers[-d:]
