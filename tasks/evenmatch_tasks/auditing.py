"""Embeddings to scores, and scores to results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import xarray as xr

from evenmatch.curation.suspects import find_suspects
from evenmatch.measures.mated_check import with_mated_check
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.results import Settings, measure
from evenmatch.roles import MATED_CHECK
from evenmatch.runs.drift import first_threshold, runs_under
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
from evenmatch_tasks.session import Session, stage

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

_OF_A_TRANSFORM = ("chosen", "fnmr_budget")


@dataclass(frozen=True, eq=False)
class Audit:
    """One rally under one matcher, with the transforms that are judged on it."""

    session: Session
    rally: Rally
    role: str
    transforms: Sequence["Transform"]
    fit: Rally | None

    @property
    def name(self) -> str:
        return self.rally.name

    @property
    def about(self) -> tuple[str, ...]:
        return self.rally.about(self.fit)

    def output(self, stage: str) -> Output:
        return self.session.outputs[*self.about, stage]

    @property
    def variants(self) -> dict[str, Cosines]:
        """Empty where the matcher gives no embeddings."""
        if not (self.rally.has_embeddings or self.transforms):
            return {}
        workers = self.session.workers
        return self.session.hold(
            self, lambda: self.rally.embedded.variants(self.transforms, workers)
        )

    @cached_property
    def frozen_threshold(self) -> float | None:
        """Where rallies keep coming, limits are judged at the threshold that would be in use."""
        plan, study = self.session.plan, self.session.plan.study
        is_watched = any(source.dataset.pattern for source in self.rally.sources)
        if not is_watched or not study.limits.model_dump(exclude_none=True):
            return None
        if study.threshold:
            return study.threshold[0]
        like = {
            "matcher": self.rally.matcher,
            "identity": self.rally.identity,
            "target": study.fmr[:1],
        }
        in_use = self.transforms[0].fingerprint if study.transform else None
        first = first_threshold(runs_under(plan.study_folder), like, in_use)
        return None if math.isnan(first) else first

    def scored(self, points: OperatingPoints, keeper: TileStore | None = None) -> Scores:
        session, rally = self.session, self.rally
        if self.variants:
            return rally.embedded.score(
                self.variants, points, pairs=pair_list(rally), keeper=keeper
            )
        if rally.templates is not None:
            return score_opaque(rally, session.matcher(rally.matcher), points, session.workers)
        return score_file(rally, session.score_file(rally.sources[0], rally.matcher), points)

    @property
    def scores(self) -> Scores:
        location = self.output("scores").location
        return self.session.hold(location, lambda: load_scores(location))

    @property
    def results(self) -> xr.Dataset:
        location = self.output("results").location
        return self.session.hold(location, lambda: datasets.load(f"{location}/results.zarr"))


@stage("score")
def score(session: Session, audit: Audit) -> None:
    """Compare the samples, and reduce the scores tile by tile."""
    study, rally, source = session.plan.study, audit.rally, audit.rally.sources[0]
    points = OperatingPoints.of(study.fmr, study.threshold)
    if audit.frozen_threshold is not None:
        points = points.also_at(audit.frozen_threshold)
    budget = 0 if study.cumulative else session.plan.catalog.matrix_gigabytes * 1e9
    hashes = source.digests("scores", "pairs")

    def make(location: str) -> Facts:
        tiles = TileStore(location, session.workers, budget)
        notes = _notes_on_use(audit) if study.transform else []
        is_fitting_set, wanted = bool(notes), points
        if audit.transforms:
            wanted = rally.embedded.comparable(audit.variants, points, pair_list(rally))
        scores = audit.scored(wanted, tiles)
        if 0 < budget < (size := tiles.facts.get("matrix_bytes", 0)):
            notes.append(
                f"The full score matrix ({size / 1e9:.2g} GB) is past the disk budget, "
                "so the store keeps only its reductions."
            )
        contract = stages.scores(scores, tiles.facts).enforce()
        save_scores(scores := replace(scores, notes=[*scores.notes, *notes]), location)
        session.hold(location, lambda: scores)
        return tiles.facts | {
            "contracts": [contract],
            "hashes": hashes,
            "is_fitting_set": is_fitting_set,
        }

    changes = [(transform.method, transform.fingerprint) for transform in audit.transforms]
    listing = hashes and (hashes, source.naming, source.dataset, rally.matcher)
    inputs = (
        rally.fingerprint,
        rally.population.is_compliant,
        points,
        changes,
        listing,
        budget,
        version("evenmatch"),
    )
    session.keep((*audit.about, "scores"), inputs, make, keeps_parts=study.cumulative)


def _notes_on_use(audit: Audit) -> list[str]:
    from evenmatch.transforms.usage import notes_on_use

    embedded, matcher = audit.rally.embedded, audit.rally.identity
    return notes_on_use(audit.transforms, embedded.embeddings, embedded.population, matcher=matcher)


@stage("measure")
def measure_audit(session: Session, audit: Audit, mated: Audit | None) -> None:
    """Compute every statistic from the reductions, and list the samples that look wrong."""
    study, rally, workers = session.plan.study, audit.rally, session.workers
    gallery = None if audit.role == MATED_CHECK else study.gallery
    settings = Settings(study.alpha, study.beta, study.resamples, study.seed, gallery)
    attrs, notes, gate = _naming(audit), _earlier_notes(audit), rally.assessment

    def make(location: str) -> Facts:
        scores = audit.scores
        results = measure(
            scores, settings, cosines=audit.variants, assessment=gate, workers=workers
        )
        if mated:
            resampling = Resampling(study.resamples, study.seed, workers)
            results = with_mated_check(results, mated.scored, resampling)
        suspects = find_suspects(scores, rally.photo, rally.placeholder)
        said = [*results.attrs["notes"], *notes, *suspects.warnings]
        datasets.save(
            results := results.assign_attrs(attrs, notes=said), f"{location}/results.zarr"
        )
        session.hold(location, lambda: results)
        files.write_json(f"{location}/suspects.json", suspects.table.to_dict("list"))
        files.write_json(f"{location}/is_scored.json", scores.population.is_enrolled.tolist())
        return {}

    scored = [one.output("scores").fingerprint for one in (audit, mated) if one]
    judged = gate and (gate.checks, gate.quality)
    inputs = scored, settings, attrs, notes, judged, rally.photo, version("evenmatch")
    session.keep((*audit.about, "results"), inputs, make)


def _naming(audit: Audit) -> dict[str, Any]:
    return {
        "dataset": audit.name,
        "matcher": audit.rally.matcher,
        "role": audit.role,
        "fitted_on": audit.fit.name if audit.fit else "",
        "synthetic": any(source.dataset.synthetic for source in audit.rally.sources),
        "transforms": {
            one.method: {name: getattr(one, name) for name in _OF_A_TRANSFORM}
            for one in audit.transforms
        },
    }


def _earlier_notes(audit: Audit) -> list[str]:
    """What ingestion, the gate and the split's check had to say about these samples."""
    stages_before = [(*audit.about, "splits")]
    for source in audit.rally.sources:
        stages_before += [(source.name, "samples"), (source.name, audit.rally.matcher, "quality")]
    outputs = filter(None, map(audit.session.outputs.get, stages_before))
    return list(dict.fromkeys(note for one in outputs for note in one.facts.get("notes", [])))
