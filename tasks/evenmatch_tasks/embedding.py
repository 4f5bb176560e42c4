"""Samples to embeddings, made from their photos or read from the user's file."""

from dataclasses import replace

import numpy as np

from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.embeddings import enrolment, read_embeddings
from evenmatch.measures.enrolment import Assessment
from evenmatch.population import ENROLLED
from evenmatch.storage.datasets import load_stage, save_stage
from evenmatch.storage.store import Facts, Output
from evenmatch.studies.rallies import NO_EMBEDDING, Rally
from evenmatch.studies.samples import Samples
from evenmatch.studies.sources import Source
from evenmatch_schemas import stages
from evenmatch_schemas.suites import own_suite
from evenmatch_tasks.session import Session, stage


@stage("embed")
def embed(
    session: Session, source: Source, samples: Samples, quality: Assessment | None, matcher: str
) -> Rally:
    """Make or read each sample's template. One that has none is a failure to enrol."""
    rally = Rally.of(session.plan.study, source, samples, quality, matcher)
    if file := source.embeddings_for(matcher):
        rally = _with_templates(rally, _from_file(session, rally, file))
    elif source.has_photos and not session.is_check:
        rally = _with_templates(rally, _from_photos(session, rally, samples.used))
        rally = replace(rally, identity=session.matcher(matcher).fingerprint)
    if source.dataset.suite:
        _check_suite(session, rally, source.dataset.suite)
    return rally


def _from_file(session: Session, rally: Rally, file: str) -> Output:
    [source] = rally.sources

    def make(location: str) -> Facts:
        vectors = read_embeddings(source.file(file), source.manifest)[rally.place]
        where = f"{source.locate(file)}, as in {source_of(rally.labels)}"
        sizes = np.full(len(vectors), vectors.shape[1])
        contract = stages.embeddings(where, vectors, sizes, rally.labels).enforce()
        status = np.where(enrolment(vectors)[0], ENROLLED, NO_EMBEDDING)
        save_stage("embeddings", location, {"status": status, "embedding": vectors})
        return {"contracts": [contract], "hashes": {"embeddings": source.digest(file)}}

    inputs = source.digest(file), source.naming, rally.place
    return session.keep((source.name, rally.matcher, "embeddings"), inputs, make)


def _from_photos(session: Session, rally: Rally, used: Samples) -> Output:
    [source] = rally.sources
    work = session.photo_work(source, rally.matcher)

    def make(location: str) -> Facts:
        enrolled = work.complete(used.photos(source), session.workers)
        facts: Facts = {"photos_enrolled": enrolled, "networks": work.matcher.provenance}
        status, contents = work.templates(used.photo)
        if work.matcher.is_opaque:
            templates = [content.hex() for content in contents]
            save_stage("embeddings", location, {"status": status, "template": templates})
            return facts
        vectors, sizes = _stacked(contents)
        contract = stages.embeddings(source_of(used.table), vectors, sizes, used.table).enforce()
        save_stage("embeddings", location, {"status": status, "embedding": vectors})
        return facts | {"contracts": [contract]}

    inputs = work.matcher.fingerprint, used.photo
    return session.keep((source.name, rally.matcher, "embeddings"), inputs, make)


def _stacked(contents: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The vectors, and each one's own length, since a faulty plug-in's may differ."""
    sizes = np.array([len(content) // 4 for content in contents])
    vectors = np.zeros((len(contents), max(sizes.max(), 1)), np.float32)
    for vector, content, size in zip(vectors, contents, sizes, strict=True):
        vector[:size] = np.frombuffer(content, np.float32)
    vectors[sizes == 0] = np.nan
    return vectors, sizes


def _with_templates(rally: Rally, output: Output) -> Rally:
    arrays, _ = load_stage("embeddings", output.location)
    if (templates := arrays.get("embedding")) is None:
        templates = np.array([*map(bytes.fromhex, arrays["template"])], object)
    stored, origin = (output.location,), output.fingerprint
    return replace(
        rally, status=arrays["status"], templates=templates, stored=stored, origin=origin
    )


def _check_suite(session: Session, rally: Rally, suite: str) -> None:
    [source] = rally.sources

    def check(_: str) -> Facts:
        contract = own_suite(source.file(suite), rally.labels, rally.population, is_enrolled=True)
        return {"contracts": [contract.enforce()] if contract.clauses else []}

    inputs = rally.fingerprint, source.digest(suite)
    session.keep((source.name, rally.matcher, "suite"), inputs, check)
