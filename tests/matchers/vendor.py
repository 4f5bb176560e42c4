"""Plug-ins made visible to Python as an installer would, with no build."""

import shutil
import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/vendor_plugin"


def declare(folder, entry_points):
    info = folder / "vendor-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: vendor\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[evenmatch.matchers]", *lines]))


def install_example(folder):
    """With `folder` on Python's path, the matcher `example-vendor` exists."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    shutil.copy(EXAMPLE / "example_vendor.py", folder)
    declare(folder, project["entry-points"]["evenmatch.matchers"])
