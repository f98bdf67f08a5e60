"""Check that a repaired wheel holds just the package, its kernels, OpenMP and the licences."""

import re
import sys
import zipfile
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
BUILD_INPUTS = {".build", ".h", ".pxi", ".pyc", ".pyx"}


def expected_files(wheel: Path) -> set[str]:
    """Return the names of the files that belong in a wheel for Linux or Windows."""
    sources = [path for path in SOURCE.rglob("*") if path.is_file()]
    files = {str(path.relative_to(SOURCE)) for path in sources if path.suffix not in BUILD_INPUTS}
    sets = ["baseline", "avx2", "avx512"] if "aarch64" not in wheel.name else ["baseline"]
    modules = ["cpu", *(f"kernels_{name}_float{bits}" for name in sets for bits in (32, 64))]
    is_windows = "win_amd64" in wheel.name
    suffix, openmp = (".pyd", "libomp") if is_windows else (".abi3.so", "libgomp")
    files |= {f"fastem/_core/{module}{suffix}" for module in modules}
    records = ["METADATA", "RECORD", "WHEEL", "entry_points.txt"]
    records += ["licenses/LICENSE", f"licenses/LICENSE.{openmp}"] + ["DELVEWHEEL"] * is_windows
    return files | {f"dist-info/{name}" for name in records} | {f"fastem.libs/{openmp}"}


def found_files(wheel: Path) -> set[str]:
    """Return the names in a wheel, without versions, hashes, folders or auditwheel's inventory."""
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|/sboms/", name)]
    return {re.sub(r"^fastem-.*\.(?=dist-info)|(?<=omp)-[0-9a-f]+\..*", "", name) for name in names}


if __name__ == "__main__":
    wheel = Path(sys.argv[1])
    expected, found = expected_files(wheel), found_files(wheel)
    if found != expected:
        sys.exit(f"Missing: {sorted(expected - found)}\nUnexpected: {sorted(found - expected)}")
