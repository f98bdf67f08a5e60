"""Running Kaldi's programs."""

import os
import shutil
import subprocess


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
