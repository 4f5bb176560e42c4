"""`EVENMATCH_HOME`: where it is, and the subjects who have withdrawn."""

import hashlib
import os
import unicodedata
from collections.abc import Collection
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return _folder()


def _folder() -> Path:
    named = os.environ.get("EVENMATCH_HOME")
    return Path(named).expanduser().absolute() if named else user_data_path("evenmatch")


def mark_forgotten(subject: str) -> None:
    (folder := home() / "forgotten").mkdir(mode=0o700, exist_ok=True)
    (folder / _mark(subject)).touch()


def forgotten() -> list[str]:
    """A mark for each subject who has withdrawn. The ids themselves are not kept."""
    return sorted(path.name for path in _folder().glob("forgotten/*"))


def is_forgotten(subjects: Collection[str]) -> list[bool]:
    marks = set(forgotten())
    return [_mark(subject) in marks for subject in subjects] if marks else [False] * len(subjects)


def _mark(subject: str) -> str:
    spelt = unicodedata.normalize("NFC", subject).replace("\xa0", " ")
    return hashlib.sha256(f"evenmatch forget {spelt}".encode()).hexdigest()
