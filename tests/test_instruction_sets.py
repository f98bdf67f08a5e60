"""Every kernel variant that this processor can run passes the kernel tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastem._core import INSTRUCTION_SET, cpu

KERNEL_TESTS = ["tests/core", "tests/hmm/test_kernels.py"]


@pytest.mark.parametrize("name", sorted(set(cpu.instruction_sets()) - {INSTRUCTION_SET}))
def test_the_other_variants(name):
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *KERNEL_TESTS],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "FASTEM_ISA": name},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:]
