"""`EVENMATCH_HOME`: the history of runs, and the subjects who have withdrawn."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

if TYPE_CHECKING:
    import numpy as np


def home() -> Path:
    named = os.environ.get("EVENMATCH_HOME")
    folder = Path(named).expanduser().absolute() if named else user_data_path("evenmatch")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def remember_run(folder: Path, store: str) -> None:
    """Note where a run keeps its data, before it writes any, so that `forget` can find it."""
    from evenmatch.storage import files

    place = {"folder": str(folder), "store": store}
    files.write_json(home() / "runs" / f"{files.fingerprint(place)}.json", place)


def known_runs() -> list[tuple[Path, str]]:
    """Each run's folder and store."""
    from evenmatch.storage import files

    places = filter(None, map(files.read_json, sorted(home().glob("runs/*.json"))))
    return [(Path(place["folder"]), place["store"]) for place in places]


def mark_forgotten(subject: str) -> None:
    (folder := home() / "forgotten").mkdir(mode=0o700, exist_ok=True)
    (folder / _mark(subject)).touch()


def forgotten() -> list[str]:
    """A mark for each subject who has withdrawn. The ids themselves are not kept."""
    return sorted(path.name for path in home().glob("forgotten/*"))


def is_forgotten(subjects: Iterable[str]) -> "np.ndarray":
    import numpy as np

    marks = set(forgotten())
    return np.array([bool(marks) and _mark(subject) in marks for subject in list(subjects)], bool)


def _mark(subject: str) -> str:
    return hashlib.sha256(f"evenmatch forget {subject}".encode()).hexdigest()
