"""Embeddings to scores, and scores to results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import TYPE_CHECKING

import xarray as xr

from evenmatch.curation.suspects import find_suspects
from evenmatch.measures.mated_check import with_mated_check
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.results import Settings, measure
from evenmatch.scoring.cosines import Cosines
from evenmatch.scoring.reductions import Scores
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.storage import datasets, files
from evenmatch.storage.scores import load_scores, save_scores
from evenmatch.storage.store import Facts, Output
from evenmatch.storage.tiles import TileStore
from evenmatch.studies.rallies import Rally
from evenmatch.studies.scoring import pair_list, score_file, score_opaque
from evenmatch_schemas import stages
from evenmatch_tasks.ingestion import score_file_of
from evenmatch_tasks.session import Session, stage

if TYPE_CHECKING:
    from evenmatch.transforms import Transform


@dataclass(frozen=True, eq=False)
class Audit:
    """One rally under one matcher, with the transforms that are judged on it."""

    rally: Rally
    role: str
    transforms: Sequence["Transform"]
    fit: Rally | None

    @property
    def name(self) -> str:
        return self.rally.name

    @property
    def about(self) -> tuple[str, ...]:
        return (
            self.rally.name,
            self.rally.matcher,
            *([f"fitted on {self.fit.name}"] if self.fit else []),
        )

    def variants(self, session: Session) -> dict[str, Cosines]:
        if not (self.rally.has_embeddings or self.transforms):
            return {}
        return session.hold(
            self, lambda: self.rally.embedded.variants(self.transforms, session.workers)
        )


@dataclass(frozen=True, eq=False)
class Measured:
    audit: Audit
    scores: Output
    results: Output

    def load(self, session: Session) -> xr.Dataset:
        return session.hold(
            self.results.location, lambda: datasets.load(f"{self.results.location}/results.zarr")
        )


@stage("score")
def score(session: Session, audit: Audit) -> Output:
    """Compare the samples, and reduce the scores tile by tile."""
    study, rally, source = session.plan.study, audit.rally, audit.rally.sources[0]
    points = OperatingPoints.of(study.fmr, study.threshold)
    budget = 0 if study.cumulative else session.plan.catalog.matrix_gigabytes * 1e9
    hashes = {
        f"scores {k + 1}": source.digest(path) for k, path in enumerate(source.dataset.scores)
    }
    hashes |= {"pairs": source.digest(source.dataset.pairs)} if source.dataset.pairs else {}

    def make(location: str) -> Facts:
        tiles, notes = TileStore(location, session.workers, budget), []
        if variants := audit.variants(session):
            if study.transform:
                from evenmatch.transforms.usage import notes_on_use

                notes = notes_on_use(
                    audit.transforms,
                    rally.embedded.embeddings,
                    rally.population,
                    matcher=rally.identity,
                )
            scores = rally.embedded.score(variants, points, pairs=pair_list(rally), keeper=tiles)
        elif rally.templates is not None:
            scores = score_opaque(rally, session.matcher(rally.matcher), points, session.workers)
        else:
            scores = score_file(rally, score_file_of(session, source, rally.matcher), points)
        if budget and tiles.facts.get("matrix_bytes", 0) > budget:
            size = tiles.facts["matrix_bytes"] / 1e9
            notes.append(
                f"The full score matrix ({size:.2g} GB) is past the disk budget, so the store keeps only its reductions."
            )
        contract = stages.scores(scores, tiles.facts).enforce()
        save_scores(scores := replace(scores, notes=[*scores.notes, *notes]), location)
        session.hold(location, lambda: scores)
        return tiles.facts | {"contracts": [contract], "hashes": hashes}

    changes = [(transform.method, transform.fingerprint) for transform in audit.transforms]
    inputs = rally.fingerprint, rally.population.is_compliant, points, changes, hashes, budget
    return session.keep((*audit.about, "scores"), inputs, make, keeps_parts=study.cumulative)


def scores_of(session: Session, scored: Output) -> Scores:
    return session.hold(scored.location, lambda: load_scores(scored.location))


@stage("measure")
def measure_audit(session: Session, audit: Audit, scored: Output, mated: Output | None) -> Measured:
    """Compute every statistic from the reductions, and list the samples that look wrong."""
    study, rally = session.plan.study, audit.rally
    gallery = None if audit.role == "mated check" else study.gallery
    settings = Settings(study.alpha, study.beta, study.resamples, study.seed, gallery)
    attrs = {
        "dataset": rally.name,
        "matcher": rally.matcher,
        "role": audit.role,
        "fitted_on": audit.fit.name if audit.fit else "",
        "synthetic": any(source.dataset.synthetic for source in rally.sources),
        "transforms": {
            one.method: {
                name: getattr(one, name)
                for name in ("chosen", "breaches_budget", "fnmr_budget", "notes")
            }
            for one in audit.transforms
        },
    }
    names = {source.name for source in rally.sources}
    notes = [
        note
        for about, output in session.outputs
        if about in names
        or about == ", ".join(audit.about)
        or about in {f"{n}, {rally.matcher}" for n in names}
        for note in output.facts.get("notes", [])
    ]

    def make(location: str) -> Facts:
        scores = scores_of(session, scored)
        results = measure(
            scores,
            settings,
            cosines=audit.variants(session),
            assessment=rally.assessment,
            workers=session.workers,
        )
        if mated:
            resampling = Resampling(study.resamples, study.seed, session.workers)
            results = with_mated_check(results, scores_of(session, mated), resampling)
        suspects = find_suspects(scores, rally.photo)
        results = results.assign_attrs(
            attrs, notes=[*results.attrs["notes"], *dict.fromkeys(notes), *suspects.warnings]
        )
        datasets.save(results, f"{location}/results.zarr")
        session.hold(location, lambda: results)
        findings = {
            "suspects": suspects.table.to_dict("list"),
            "is_scored": scores.population.is_enrolled.tolist(),
        }
        files.write_json(f"{location}/samples.json", findings)
        return {}

    judged = rally.assessment and [rally.assessment.checks, rally.assessment.quality]
    inputs = (
        scored.fingerprint,
        mated and mated.fingerprint,
        settings,
        attrs,
        notes,
        judged,
        rally.photo,
        version("evenmatch"),
    )
    return Measured(audit, scored, session.keep((*audit.about, "results"), inputs, make))
