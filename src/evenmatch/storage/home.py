"""`EVENMATCH_HOME`: the history of runs, and the subjects who have withdrawn."""

import hashlib
import os
import unicodedata
from collections.abc import Collection
from pathlib import Path

import numpy as np
from platformdirs import user_data_path

from evenmatch.storage import files


def home() -> Path:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return _folder()


def _folder() -> Path:
    named = os.environ.get("EVENMATCH_HOME")
    return Path(named).expanduser().absolute() if named else user_data_path("evenmatch")


def remember_run(folder: Path, store: str) -> None:
    """Note where a run keeps its data, before it writes any, so that `forget` can find it."""
    place = {"folder": str(folder), "store": store}
    files.write_json(home() / "runs" / f"{files.fingerprint(place)}.json", place)


def known_runs() -> list[tuple[Path, str]]:
    """Each run's folder and store."""
    places = filter(None, map(files.read_json, sorted(home().glob("runs/*.json"))))
    return [(Path(place["folder"]), place["store"]) for place in places]


def mark_forgotten(subject: str) -> None:
    (folder := home() / "forgotten").mkdir(mode=0o700, exist_ok=True)
    (folder / _mark(subject)).touch()


def forgotten() -> list[str]:
    """A mark for each subject who has withdrawn. The ids themselves are not kept."""
    return sorted(path.name for path in _folder().glob("forgotten/*"))


def is_forgotten(subjects: Collection[str]) -> np.ndarray:
    if not (marks := set(forgotten())):
        return np.zeros(len(subjects), bool)
    return np.array([_mark(subject) in marks for subject in subjects], bool)


def _mark(subject: str) -> str:
    spelt = unicodedata.normalize("NFC", subject).replace("\xa0", " ")
    return hashlib.sha256(f"evenmatch forget {spelt}".encode()).hexdigest()
