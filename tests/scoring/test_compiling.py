import os
import shutil
import subprocess
import sys
from pathlib import Path

import evenmatch

NORMS = (
    "import numpy; from evenmatch.inputs.embeddings import _norms; _norms(numpy.eye(2)); "
    "print(_norms.stats.cache_path, len(_norms.stats.cache_hits))"
)


def test_kernels_compile_once_even_where_the_package_cannot_be_written_to(tmp_path):
    package = tmp_path / "site/evenmatch"
    shutil.copytree(
        Path(evenmatch.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "inputs/__pycache__").touch()  # a file in its place stops root too
    environment = os.environ | {
        "PYTHONPATH": str(package.parent),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    runs = [
        subprocess.check_output([sys.executable, "-c", NORMS], env=environment, text=True).split()
        for _ in range(2)
    ]
    assert [hits for _, hits in runs] == ["0", "1"]
    assert Path(runs[0][0]).is_relative_to(tmp_path / "cache")
