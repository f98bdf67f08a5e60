"""Fit, save and load a mixture and an HMM, and start the command, with no optional dependency."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import fastem

assert Path(fastem.__file__).is_relative_to(sysconfig.get_path("platlib")), fastem.__file__
fastem.show_config()

states = np.arange(20_000) // 100 % 2
X = np.random.default_rng(0).normal(size=(len(states), 3)) + 10 * states[:, None]
X[::7, 0] = np.nan

for model in (fastem.GaussianMixture(2, random_state=0), fastem.GaussianHMM(2, random_state=0)):
    with tempfile.TemporaryDirectory() as folder:
        model.fit(X).save(Path(folder, "model.npz"))
        found = fastem.load(Path(folder, "model.npz")).predict(X)
    np.testing.assert_array_equal(found ^ found[0], states)

command = shutil.which("fastem", path=sysconfig.get_path("scripts"))
subprocess.run([command, "--help"], check=True, stdout=subprocess.DEVNULL)
print("The main job ran.")
