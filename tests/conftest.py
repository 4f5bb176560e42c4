import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real test data."""
    folder = (ROOT / os.environ.get("EVENMATCH_SHARED", "../shared")).resolve() / "data"
    if not folder.is_dir():
        pytest.skip("no real test data: set EVENMATCH_SHARED")
    return folder


@pytest.fixture(scope="session")
def models(data):
    """The folder of real test networks, with their `matcher.yaml`."""
    folder = ROOT / ".models"
    if not (folder / "matcher.yaml").exists():
        script = data.parent / "tools" / "get_test_models.py"
        subprocess.run(["uv", "run", "--script", script, folder], check=True)
    return folder
