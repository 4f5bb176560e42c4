"""From a source's files to its rally: ingest, gate and embed."""

import xarray as xr

from evenmatch.catalog.plans import Plan
from evenmatch.catalog.sources import Source
from evenmatch.inputs.text import column_name
from evenmatch.rally import IDS, labels_of, whereabouts, with_labels
from evenmatch.stages.embed import embed_photos
from evenmatch.stages.ingest import with_photos
from evenmatch.stages.stored import load_rally, save_rally
from evenmatch.storage import files
from evenmatch.storage.home import forgotten
from evenmatch.storage.store import Facts, Reference
from evenmatch.workers import Workers
from evenmatch_schemas import stages as contracts
from evenmatch_schemas.contract import enforce
from evenmatch_schemas.suites import OWN_SUITE, own_suite
from evenmatch_tasks.stage import keep, stage


@stage("ingest: {source.name}")
def ingest(plan: Plan, source: Source, workers: Workers) -> Reference:
    """Read the manifest, hash its photos, and check the labels."""
    study, named = plan.study, source.dataset
    hashes = source.digests(
        "manifest" if named.manifest else "scores", "pairs", "exclusions", "suite"
    )
    # Photos and folders may change while the files that name them do not.
    seen = source.ingested(study) if source.has_photos or named.folders else None
    seen = with_photos(seen, workers) if seen is not None and source.has_photos else seen

    def make(location: str) -> Facts:
        rally = source.ingested(study) if seen is None else seen
        met = [enforce("manifest and labels", contracts.samples(rally))]
        met += _own_suite(source, rally, is_enrolled=False)
        people = [*whereabouts(rally).to_dict("records"), *rally.attrs["excluded"]]
        plan.store.register((one["subject"], one["photo_digest"]) for one in people)
        # Other columns may hold names, and the audit has no use for them.
        needed = [*IDS, *map(column_name, [*study.by, named.roles, named.compliant])]
        save_rally(with_labels(rally, labels_of(rally).filter(needed)), "samples", location)
        return {"contracts": met, "hashes": hashes}

    grouping = study.by, study.bands, source.name == study.mated
    inputs = hashes, seen, forgotten(), named, source.base, grouping
    return keep(plan, "samples", [source.name], inputs, make)


@stage("quality gate: {source.name}")
def gate(
    plan: Plan, source: Source, matcher: str, samples: Reference, workers: Workers
) -> Reference | None:
    """Judge each sample's quality. Our own gate decodes each photo once, and keeps its template."""
    rules, named = plan.study.gate, source.dataset
    if not rules or not (source.has_photos or named.ofiq or named.compliant):
        return None
    rally, hashes = load_rally(plan.store, [samples]), source.digests("ofiq")
    assessor = source.assessor(plan.matcher(matcher), rules) if source.has_photos else None

    def make(location: str) -> Facts:
        facts: Facts = {"hashes": hashes}
        if assessor:
            from evenmatch.photos.rallies import enrol_all

            found = enrol_all(
                whereabouts(rally), plan.matcher(matcher), assessor, workers, plan.store.root
            )
            facts = {"photos_enrolled": found.new, "networks": assessor.provenance}
        judged = source.gated(rally, rules, found.measures if assessor else None)
        save_rally(judged, "quality", location)
        return facts | {"contracts": [enforce("quality", contracts.quality(judged))]}

    judged_by = (
        (assessor.fingerprint, rally["photo_digest"].values)
        if assessor
        else (hashes, samples.fingerprint)
    )
    return keep(plan, "quality", [source.name, matcher], (judged_by, rules.checks), make)


@stage("embed: {source.name}")
def embed(
    plan: Plan, source: Source, matcher: str, samples: Reference, workers: Workers
) -> Reference | None:
    """Make or read each sample's template. One that has none is a failure to enrol."""
    if source.dataset.scores:
        return None
    rally, loaded = (
        load_rally(plan.store, [samples]),
        plan.matcher(matcher) if source.has_photos else None,
    )
    made_from = (
        loaded.fingerprint
        if loaded
        else files.digest(files.join(source.base, source.embeddings_file(matcher)))
    )

    def make(location: str) -> Facts:
        if loaded:
            from evenmatch.photos.rallies import enrol_all

            found = enrol_all(whereabouts(rally), loaded, None, workers, plan.store.root)
            embedded = embed_photos(rally, found, loaded)
            facts = {"photos_enrolled": found.new, "networks": loaded.provenance}
        else:
            embedded, facts = source.embedded(rally, matcher), {"hashes": {"embeddings": made_from}}
        save_rally(embedded, "embeddings", location)
        return facts | {"contracts": [enforce("embeddings", contracts.embeddings(embedded))]}

    who = [rally[name].values for name in (*IDS, "manifest_place", "photo_digest") if name in rally]
    inputs = made_from, who, isinstance(source.dataset.embeddings, dict)
    return keep(plan, "embeddings", [source.name, matcher], inputs, make)


@stage("check own suite: {source.name}")
def check_suite(plan: Plan, source: Source, matcher: str, outputs: list[Reference]) -> Reference:
    """The user's expectations of who enrolled."""

    def make(_: str) -> Facts:
        status = load_rally(plan.store, outputs)["status"].variable
        rally = source.ingested(plan.study).assign(status=status)  # with every column again
        return {"contracts": _own_suite(source, rally, is_enrolled=True)}

    return keep(plan, "suite", [source.name, matcher], [one.fingerprint for one in outputs], make)


def _own_suite(source: Source, rally: xr.Dataset, *, is_enrolled: bool) -> list[Facts]:
    path = source.dataset.suite
    clauses = own_suite(source.file(path), rally, is_enrolled=is_enrolled) if path else []
    return [enforce(OWN_SUITE, clauses)] if clauses else []
