"""Armadillo's mixtures, compiled for this machine on first use."""

import os
from pathlib import Path

import numpy as np
from Cython.Build.Inline import load_dynamic
from pyximport.pyxbuild import pyx_to_dll
from setuptools import Extension

FORMS = ("diag", "full")
PREFIX = os.environ.get("ARMADILLO", "/usr")
SOURCE = str(Path(__file__).with_name("armadillo_learn.pyx"))
BUILD = str(Path(__file__).parents[2] / "build/rivals")

if not Path(PREFIX, "include/armadillo").exists():
    raise ModuleNotFoundError(f"No Armadillo in {PREFIX}")
extension = Extension(
    "armadillo_learn",
    [SOURCE],
    language="c++",
    libraries=["armadillo"],
    include_dirs=[f"{PREFIX}/include"],
    extra_compile_args=["-O3", "-march=native", "-fopenmp", "-DARMA_NO_DEBUG"],
    extra_link_args=["-fopenmp", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"],
)
library = pyx_to_dll(SOURCE, extension, build_in_temp=True, pyxbuild_dir=BUILD)
learn = load_dynamic(extension.name, library).learn


def fitter(X, start):
    given = start.weights_, start.means_, start.covariances_
    weights, means, covariances = (np.ascontiguousarray(value, X.dtype) for value in given)
    is_full = start.covariance_type == "full"
    return lambda n_iter: learn(X, weights, means.copy(), covariances.ravel(), is_full, n_iter)
