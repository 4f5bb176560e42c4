"""Samples to quality, and to embeddings. Each photo is decoded once for both."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.embeddings import enrolment, read_embeddings
from evenmatch.measures.enrolment import Assessment
from evenmatch.quality import MEASURES, left_out, load_assessor, ordering, read_ofiq, vendor_checks
from evenmatch.storage import files
from evenmatch.storage.datasets import load_stage, save_stage
from evenmatch.storage.photos import Photo, PhotoWork
from evenmatch.storage.store import Facts
from evenmatch.studies.rallies import ENROLLED, Rally
from evenmatch.studies.samples import Samples
from evenmatch.studies.sources import Source
from evenmatch_schemas import stages
from evenmatch_schemas.suites import own_suite
from evenmatch_tasks.ingestion import cohort_columns, manifest_of
from evenmatch_tasks.session import Session, stage

NO_FILE, NO_EMBEDDING = "file not found", "no embedding"


@stage("quality gate")
def gate(session: Session, source: Source, samples: Samples, matcher: str) -> Assessment | None:
    """Judge each sample's quality. The gate is a mask: nothing is dropped."""
    named, limits, used = source.dataset, session.plan.study.gate, samples.used
    work = _photo_work(session, source, matcher) if source.has_photos else None
    assessor = work and work.assessor
    if (
        limits is None
        or not (assessor or named.ofiq or named.compliant)
        or (assessor and session.is_check)
    ):
        return None

    def make(location: str) -> Facts:
        measures, facts = pd.DataFrame(index=used.table.index), {}
        if work and assessor:
            facts = {
                "photos_enrolled": _complete(session, source, used, work),
                "networks": assessor.provenance,
            }
            found, blank = work.measures(), np.full(len(MEASURES), np.nan)
            values = [
                np.frombuffer(found[photo].content) if photo else blank for photo in used.photo
            ]
            measures = pd.DataFrame(values, used.table.index, list(MEASURES))
            checks, quality = limits.judge(measures), ordering.by_margin(limits, measures)
        else:
            checks = (
                read_ofiq(source.file(named.ofiq), used.table, limits)
                if named.ofiq
                else vendor_checks(used.table, named.compliant or "")
            )
            quality = ordering.by_failures(checks)
        contract = stages.quality(checks, measures, used.table).enforce()
        arrays = {
            "check": checks.columns,
            "verdict": checks.astype("Int8").fillna(-1),
            "quality": quality,
        }
        save_stage(
            "quality",
            location,
            arrays | ({"measure": measures.columns, "value": measures} if assessor else {}),
        )
        notes = [
            f"The check {name} was not assessed, and is left out of compliance."
            for name in left_out(checks)
        ]
        return facts | {
            "contracts": [contract],
            "notes": notes,
            "hashes": {"ofiq": ofiq} if ofiq else {},
        }

    ofiq = source.digest(named.ofiq)
    judged = [assessor.fingerprint, used.photo] if assessor else [ofiq, named.compliant, used.table]
    output = session.keep((source.name, matcher, "quality"), [judged, repr(limits.checks)], make)
    arrays, _ = load_stage("quality", output.location)
    checks = pd.DataFrame(arrays["verdict"], columns=arrays["check"], dtype="Int8")
    return Assessment(checks.mask(checks < 0).astype("boolean"), arrays["quality"])


@stage("embed")
def embed(
    session: Session, source: Source, samples: Samples, assessment: Assessment | None, matcher: str
) -> Rally:
    """Make or read each sample's template. One that has none is a failure to enrol."""
    named, used = source.dataset, samples.used
    excluded = samples.table[samples.is_excluded].assign(
        dataset=source.name, place=samples.place[samples.is_excluded]
    )
    rally = Rally(
        source.name,
        (source,),
        matcher,
        matcher if source.matchers() else None,
        *cohort_columns(session, source, used.table),
        labels=used.table,
        place=used.place,
        arrival=np.zeros(len(used.place), int),
        photo=used.photo,
        status=np.full(len(used.place), ENROLLED, object),
        assessment=assessment,
        templates=None,
        stored=(),
        origin=files.fingerprint([source.digest(path) for path in named.scores], named, matcher),
        excluded=excluded,
    )
    if named.scores or (source.has_photos and session.is_check):
        return rally
    file, work = (
        source.embeddings_for(matcher),
        _photo_work(session, source, matcher) if source.has_photos else None,
    )
    digest = source.digest(file)

    def make(location: str) -> Facts:
        if work:
            facts: Facts = {
                "photos_enrolled": _complete(session, source, used, work),
                "networks": work.matcher.provenance,
            }
            status, contents = _templates(work, used)
            if work.matcher.is_opaque:
                save_stage(
                    "embeddings",
                    location,
                    {"status": status, "template": [one.hex() for one in contents]},
                )
                return facts
            vectors, sizes = _stacked(contents)
            where = source_of(used.table)
        else:
            facts, manifest = {"hashes": {"embeddings": digest}}, manifest_of(session, source)
            vectors = read_embeddings(source.file(file or ""), manifest)[used.place]
            status = np.where(enrolment(vectors)[0], ENROLLED, NO_EMBEDDING).astype(object)
            sizes, where = (
                np.full(len(vectors), vectors.shape[1]),
                f"{source.locate(file or '')}, as in {source_of(used.table)}",
            )
        contract = stages.embeddings(where, vectors, sizes, used.table).enforce()
        save_stage("embeddings", location, {"status": status, "embedding": vectors})
        return facts | {"contracts": [contract]}

    inputs = (
        [work.matcher.fingerprint, used.photo]
        if work
        else [digest, used.place, used.table["sample"].to_numpy()]
    )
    output = session.keep((source.name, matcher, "embeddings"), inputs, make)
    arrays, _ = load_stage("embeddings", output.location)
    is_opaque = "template" in arrays
    rally = replace(
        rally,
        identity=work.matcher.fingerprint if work else rally.identity,
        status=arrays["status"],
        templates=np.array([*map(bytes.fromhex, arrays["template"])], object)
        if is_opaque
        else arrays["embedding"],
        stored=(output.location,),
        origin=output.fingerprint,
    )
    if named.suite:
        suite = source.file(named.suite)

        def check(_: str) -> Facts:
            contract = own_suite(suite, rally.labels, rally.population, is_enrolled=True)
            return {"contracts": [contract.enforce()] if contract.clauses else []}

        session.keep(
            (source.name, matcher, "suite"), [rally.fingerprint, source.digest(named.suite)], check
        )
    return rally


def _photo_work(session: Session, source: Source, name: str) -> PhotoWork:
    matcher, limits = session.matcher(name), session.plan.study.gate
    is_ours = limits is not None and not (source.dataset.ofiq or source.dataset.compliant)
    return PhotoWork(session.store, matcher, load_assessor(matcher, limits) if is_ours else None)


def _complete(session: Session, source: Source, used: Samples, work: PhotoWork) -> int:
    photos = map(Photo, used.photo, source.photo_locations(used.table), used.table["subject"])
    return work.complete(list(photos), session.workers)


def _templates(work: PhotoWork, used: Samples) -> tuple[list[str], list[bytes]]:
    found = work.templates()
    return (
        [found[photo].status if photo else NO_FILE for photo in used.photo],
        [found[photo].content if photo else b"" for photo in used.photo],
    )


def _stacked(contents: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.array([len(content) // 4 for content in contents])
    vectors = np.zeros((len(contents), max(sizes.max(), 1)), np.float32)
    for vector, content, size in zip(vectors, contents, sizes, strict=True):
        vector[:size] = np.frombuffer(content, np.float32)
    vectors[sizes == 0] = np.nan
    return vectors, sizes
