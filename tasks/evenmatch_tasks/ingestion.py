"""Manifest to samples."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenmatch.inputs.cohorts import Bands, populate
from evenmatch.inputs.comparisons import Comparisons
from evenmatch.inputs.text import column_name
from evenmatch.runs.home import forgotten
from evenmatch.storage.photos import photo_digests
from evenmatch.storage.store import Facts
from evenmatch.studies.samples import Samples
from evenmatch.studies.sources import Source
from evenmatch_schemas import stages
from evenmatch_schemas.suites import own_suite
from evenmatch_tasks.session import Session, stage


def cohort_columns(
    session: Session, source: Source, table: pd.DataFrame
) -> tuple[list[str], Bands]:
    """A mated-check dataset need not carry every label."""
    study = session.plan.study
    by = [
        name for name in map(column_name, study.by) if name in table or source.name != study.mated
    ]
    bands = {column_name(name): edges for name, edges in study.bands.items()}
    return by, {name: edges for name, edges in bands.items() if name in by}


def manifest_of(session: Session, source: Source) -> pd.DataFrame | None:
    return session.hold(("manifest", source.name), source.manifest)


def score_file_of(session: Session, source: Source, matcher: str) -> Comparisons:
    def read() -> Comparisons:
        return session.resources.enter_context(source.scores(matcher, session.plan.study.by))

    return session.hold(("scores", source.name, matcher), read)


@stage("ingest")
def ingest(session: Session, source: Source, matcher: str) -> Samples:
    """Read the manifest, hash its photos, and check the labels."""
    study, named = session.plan.study, source.dataset
    manifest = manifest_of(session, source)
    hashes = {
        key: source.digest(getattr(named, key)) for key in ("manifest", "exclusions", "suite")
    }
    known = None if manifest is None else Samples.of(source, manifest, study.by)
    if known is None:
        hashes |= {f"scores {k + 1}": source.digest(path) for k, path in enumerate(named.scores)}
    elif source.has_photos and "path" in known.table:
        digests = photo_digests(source.photo_locations(known.table), session.workers)
        known = replace(known, photo=np.array(digests, object))

    def make(location: str) -> Facts:
        table = score_file_of(session, source, matcher).labels if manifest is None else manifest
        samples = known or Samples.of(source, table, study.by)
        used = samples.used.table
        by, bands = cohort_columns(session, source, used)
        contracts = [stages.manifest(used, by, bands, has_photos=source.has_photos).enforce()]
        population = populate(used, by, bands)
        if named.suite:
            contracts.append(
                own_suite(source.file(named.suite), used, population, is_enrolled=False).enforce()
            )
        # Other columns may hold names, and the audit has no use for them.
        needed = [
            "sample",
            "subject",
            "path",
            *by,
            *map(column_name, filter(None, (named.roles, named.compliant))),
        ]
        kept = samples.table[samples.table.columns.intersection(needed)]
        session.store.register(session.place, kept["subject"], samples.photo)
        replace(samples, table=kept).save(location)
        left_out = {
            "because consent was withdrawn": len(table) - len(kept),
            "by the exclusions file": len(kept) - len(used),
        }
        notes = [
            f"Samples of {source.name} left out {why}: {count:,}."
            for why, count in left_out.items()
            if count
        ]
        return {
            "contracts": contracts,
            "notes": notes,
            "hashes": {k: v for k, v in hashes.items() if v},
        }

    content = [known.table, known.photo] if known else [forgotten(), matcher]
    inputs = hashes, content, named, source.base, study.by, study.bands
    return Samples.load(session.keep((source.name, "samples"), inputs, make).location)
