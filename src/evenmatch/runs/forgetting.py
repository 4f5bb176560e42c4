"""Withdrawing consent: removing a subject from every store and run folder."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from evenmatch.inputs.exports import write_csv
from evenmatch.inputs.tables import read_table
from evenmatch.report.faces import CANDIDATES_PAGE, REVIEW_PAGE
from evenmatch.runs.folder import RunFolder
from evenmatch.storage import files
from evenmatch.storage.home import home
from evenmatch.storage.photos import forget_photos
from evenmatch.storage.store import SUBJECTS, checksum
from evenmatch.transforms import load_transform


class Removal(NamedTuple):
    what: str
    do: Callable[[], object]


def remember_run(folder: Path, store: str) -> None:
    """Note where a run keeps its data, before it writes any, so that `forget` can find it."""
    place = {"folder": str(folder), "store": store}
    files.write_json(home() / "runs" / f"{files.fingerprint(place)}.json", place)


def known_runs() -> list[tuple[Path, str]]:
    """Each run's folder and store."""
    places = filter(None, map(files.read_json, sorted(home().glob("runs/*.json"))))
    return [(Path(place["folder"]), place["store"]) for place in places]


def removals(subject: str, runs: Sequence[tuple[Path, str]]) -> list[Removal]:
    """What holds the subject in these run folders and stores. Source files are never listed."""
    stores = dict.fromkeys(root for _, root in runs)
    return [
        *(removal for store in stores for removal in _in_store(subject, store)),
        *(removal for folder in _folders(runs) for removal in _in_folder(subject, folder)),
    ]


def transforms_fitted_on(subject: str, runs: Sequence[tuple[Path, str]]) -> list[Path]:
    named = ((one.path, name) for one in _folders(runs) for name in one.record.get("files", {}))
    paths = (folder / name for folder, name in named if name.startswith("transforms/"))
    return [x for x in paths if x.is_file() and load_transform(x).was_fitted_on([subject])[0]]


def _folders(runs: Sequence[tuple[Path, str]]) -> list[RunFolder]:
    return [one for path in dict(runs) for one in RunFolder(path).with_history()]


def _in_store(subject: str, store: str) -> Iterator[Removal]:
    """Scores mix subjects, so a run's outputs go whole. The next run makes them again without."""
    photos, names = set(), files.listing(f"{store}/runs")
    for run in sorted({name.split("/")[0] for name in names}):
        place = f"{store}/runs/{run}"
        if subject in (register := files.read_json(f"{place}/{SUBJECTS}") or {}):
            photos |= set(register[subject])
            do: Callable[[], object] = partial(files.remove, place)
            yield Removal(f"{place}: embeddings, quality rows and scores", do)
    if count := forget_photos(store, subject, photos, is_dry_run=True):
        do = partial(forget_photos, store, subject, photos, is_dry_run=False)
        yield Removal(f"{store}/photos: {count} templates and quality rows", do)


def _in_folder(subject: str, folder: RunFolder) -> Iterator[Removal]:
    if folder.staging.exists():
        do = partial(files.remove, str(folder.staging))
        yield Removal(f"{folder.staging}: left by a crash", do)
    ours = {name for name in folder.record.get("files", {}) if (folder.path / name).is_file()}
    is_present = False
    for name in sorted(ours & {"samples.csv", "review.csv"}):
        table = read_table(folder.path / name, expected=["sample", "subject"])
        is_theirs = table.filter(regex="subject$").eq(subject).any(axis=1)
        if is_theirs.any():
            is_present, do = True, partial(_rewrite, folder, name, table[~is_theirs])
            yield Removal(f"{folder.path / name}: {is_theirs.sum()} rows", do)
    for name in sorted(ours & {REVIEW_PAGE, CANDIDATES_PAGE}) if is_present else ():
        yield Removal(str(folder.path / name), partial(_rewrite, folder, name, None))


def _rewrite(folder: RunFolder, name: str, table: pd.DataFrame | None) -> None:
    record, path = folder.record, folder.path / name
    if table is None:
        path.unlink(missing_ok=True)
        del record["files"][name]
    else:
        write_csv(table, path)
        record["files"][name] = checksum(str(path))
    folder.note(record)
