"""Manifest to samples."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from evenmatch.inputs.cohorts import populate
from evenmatch.inputs.text import column_name
from evenmatch.runs.home import forgotten
from evenmatch.storage.photos import photo_digests
from evenmatch.storage.store import Facts
from evenmatch.studies.samples import Samples
from evenmatch.studies.sources import Source
from evenmatch_schemas import stages
from evenmatch_schemas.suites import own_suite
from evenmatch_tasks.session import Session, stage


@stage("ingest")
def ingest(session: Session, source: Source, matcher: str) -> Samples:
    """Read the manifest, hash its photos, and check the labels."""
    study, manifest = session.plan.study, source.manifest
    if manifest is None:
        # The labels come from a score file, which is too slow to read just to see if it changed.
        hashes = source.digests("scores", "exclusions", "suite")
        content: object = forgotten(), matcher

        def read() -> Samples:
            return Samples.of(source, session.score_file(source, matcher).labels, study.by)
    else:
        hashes = source.digests("manifest", "exclusions", "suite")
        samples = Samples.of(source, manifest, study.by)
        if source.has_photos and "path" in manifest:
            digests = photo_digests(source.photo_locations(samples.table), session.workers)
            samples = replace(samples, photo=np.array(digests, object))
        content = samples.table, samples.photo

        def read() -> Samples:
            return samples

    inputs = hashes, content, source.dataset, source.base, study.by, study.bands
    make = partial(_check_and_save, session, source, read, hashes)
    return Samples.load(session.keep((source.name, "samples"), inputs, make).location)


def _check_and_save(
    session: Session,
    source: Source,
    read: Callable[[], Samples],
    hashes: dict[str, str],
    location: str,
) -> Facts:
    samples, named = read(), source.dataset
    used = samples.used.table
    by, bands = source.cohort_columns(session.plan.study, used)
    contracts = [stages.manifest(used, by, bands, has_photos=source.has_photos).enforce()]
    population = populate(used, by, bands)
    if named.suite:
        suite = own_suite(source.file(named.suite), used, population, is_enrolled=False)
        contracts.append(suite.enforce())

    # Other columns may hold names, and the audit has no use for them.
    needed = [
        "sample",
        "subject",
        "path",
        *by,
        column_name(named.roles),
        column_name(named.compliant),
    ]
    kept = samples.table[samples.table.columns.intersection(needed)]
    session.store.register(session.place, kept["subject"], samples.photo)
    replace(samples, table=kept).save(location)
    left_out = {
        "because consent was withdrawn": samples.withdrawn,
        "by the exclusions file": len(kept) - len(used),
    }
    notes = [f"Samples of {source.name} left out {why}: {n:,}." for why, n in left_out.items() if n]
    return {"contracts": contracts, "notes": notes, "hashes": hashes}
