"""Enrolling a rally's photos side by side. With a store, ten new photos cost ten photos."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.matchers import Matcher
from evenmatch.photos.enrolment import enrol
from evenmatch.quality import MEASURES, Assessor
from evenmatch.storage.files import digest_of
from evenmatch.storage.photos import FOLDER, Entry, read_entries, read_photo, write_entries
from evenmatch.workers import Workers

NO_FILE = "file not found"
_PHOTOS_A_JOB = 32

Entries = dict[str, Entry]  # by the photo's digest


@dataclass(frozen=True, eq=False)
class Enrolled:
    """One entry a sample."""

    status: list[str]
    templates: list[bytes]
    measures: pd.DataFrame | None  # None without an assessor
    new: int  # how many photos were decoded


def enrol_all(
    samples: pd.DataFrame,
    matcher: Matcher,
    assessor: Assessor | None,
    workers: Workers,
    store: str = "",
) -> Enrolled:
    """`samples` has each one's `photo`, `photo_digest` and `subject`. A photo is decoded once."""
    names = [f"templates-{matcher.fingerprint[:32]}"]
    names += [f"measures-{assessor.fingerprint[:32]}"] if assessor else []
    folders = [store and f"{store}/{FOLDER}/{name}" for name in names]
    known = [read_entries(folder) if store else {} for folder in folders]

    needs: dict[tuple[bool, ...], list[tuple[str, ...]]] = {}
    photos = samples[samples["photo_digest"] != ""].drop_duplicates("photo_digest")
    for photo in photos[["photo_digest", "photo", "subject"]].itertuples(index=False, name=None):
        needs.setdefault(tuple(photo[0] not in entries for entries in known), []).append(photo)
    jobs = [
        (wants, some[start : start + _PHOTOS_A_JOB])
        for wants, some in needs.items()
        for start in range(0, len(some) * any(wants), _PHOTOS_A_JOB)
    ]
    for made in workers.run(partial(_enrol, matcher, assessor, folders), jobs, "Enrolling photos"):
        for entries, new in zip(known, made, strict=True):
            entries.update(new)

    absent = Entry("", NO_FILE, b""), Entry("", NO_FILE, np.full(len(MEASURES), np.nan).tobytes())
    templates, *measures = (
        [entries[digest] if digest else blank for digest in samples["photo_digest"]]
        for entries, blank in zip(known, absent, strict=False)
    )
    values = [np.frombuffer(entry.content) for entries in measures for entry in entries]
    return Enrolled(
        [entry.status for entry in templates],
        [entry.content for entry in templates],
        pd.DataFrame(values, columns=list(MEASURES)) if assessor else None,
        sum(len(some) for _, some in jobs),
    )


def _enrol(
    matcher: Matcher, assessor: Assessor | None, folders: list[str], job: tuple[tuple, list]
) -> list[Entries]:
    wants, photos = job

    def contents() -> Iterator[bytes]:
        for digest, location, _ in photos:
            if digest_of(content := read_photo(location)) != digest:
                raise InputError(f"{location} changed during the run. Run again.")
            yield content

    done = enrol(
        contents(),
        matcher=matcher,
        assessor=assessor if wants[-1] else None,
        wants_template=wants[0],
    )
    made: list[Entries] = [{} for _ in folders]
    for (digest, _, subject), one in zip(photos, done, strict=True):
        values = (
            b"" if one.template is None else one.template,
            np.array([*one.measures.values()], float),
        )
        for entries, is_wanted, value in zip(made, wants, values, strict=False):
            entries |= {digest: Entry(subject, one.status, bytes(value))} if is_wanted else {}
    for folder, entries in zip(folders, made, strict=True):
        if folder and entries:
            write_entries(folder, entries)
    return made
