"""From rallies to transforms, scores and results."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from evenmatch.catalog.plans import Plan
from evenmatch.catalog.trials import RallyReference
from evenmatch.inputs.exports import write_scores
from evenmatch.population import MATED_CHECK
from evenmatch.rally import identity_of, labels_of, pairs_of, population_of
from evenmatch.runs.drift import frozen_threshold
from evenmatch.scoring.stored_pass import StoredPass
from evenmatch.scoring.thresholds import USUAL_TARGETS, OperatingPoints
from evenmatch.stages import fit as fitting
from evenmatch.stages import measure as measuring
from evenmatch.stages import score as scoring
from evenmatch.stages.stored import load_scores, save_scores
from evenmatch.storage import datasets, files
from evenmatch.storage.store import Facts, Reference
from evenmatch.transforms import Transform, load_transform
from evenmatch.workers import Workers
from evenmatch_schemas import stages as contracts
from evenmatch_schemas.contract import enforce
from evenmatch_tasks.stage import keep, stage


@stage("check split: {rally.name}")
def check_split(plan: Plan, fitted_on: RallyReference, rally: RallyReference) -> Reference:
    """Refuse leakage between the fitting set and a rally that judges the transform."""

    def make(location: str) -> Facts:
        both = fitted_on.load(plan), rally.load(plan)
        fitting.check_split(*both)
        if rally.role == MATED_CHECK:
            return {}
        found = fitting.returning(*both)
        files.write_json(f"{location}/returning.json", found.to_dict("records"))
        note = (
            f"Subjects of {rally.name} who may be in {fitted_on.name} under other ids, which would "
            f"flatter the transform: {len(found):,}. See review.csv."
        )
        met = enforce("splits", contracts.splits(*both))
        return {"contracts": [met | {"notes": [note] if len(found) else []}]}

    inputs = [x.fingerprint for x in (*fitted_on.outputs, *rally.outputs)], plan.study.seed
    return keep(plan, "splits", rally.about, inputs, make)


@stage("fit: {rally.name}, {method}")
def fit(plan: Plan, rally: RallyReference, mated: RallyReference | None, method: str) -> Reference:
    """Fit one method, with hyper-parameters from the fitting subjects alone."""
    study, loaded = plan.study, [one.load(plan) for one in (rally, mated) if one]
    settings: Facts = {"method": method, "target_fmr": (study.fmr or USUAL_TARGETS)[0]}
    settings |= {"fnmr_budget": study.fnmr_budget, "seed": study.seed}

    def make(location: str) -> Facts:
        fitting.fit(*loaded, **settings).save(f"{location}/transform.npz")
        return {}

    # A fit ignores the gate.
    inputs = settings, [_content(one.drop_vars("is_compliant", errors="ignore")) for one in loaded]
    return keep(plan, "transform", [*rally.about, method], inputs, make)


@stage("load transform: {plan.name}")
def transform_in_use(plan: Plan) -> Reference:
    """Take the study's transform into the store."""
    path = files.local_copy(files.join(plan.base, str(plan.study.transform)))
    transform = load_transform(path)

    def make(location: str) -> Facts:
        transform.save(f"{location}/transform.npz")
        return {}

    return keep(plan, "transform", ["in use"], files.digest(str(path)), make)


@stage("score: {rally.name}")
def score(
    plan: Plan, rally: RallyReference, transforms: Sequence[Reference], workers: Workers
) -> Reference:
    """Compare the samples, and reduce the scores tile by tile."""
    study, loaded, fitted = plan.study, rally.load(plan), load_transforms(plan, transforms)
    points, source = OperatingPoints.of(study.fmr, study.threshold), plan.rallies[rally.dataset][0]
    frozen = frozen_threshold(plan, rally, identity_of(loaded), fitted)
    points = points if frozen is None else points.also_at(frozen)
    budget = 0 if study.cumulative else plan.catalog.matrix_gigabytes * 1e9
    hashes = source.digests("scores")

    def make(location: str) -> Facts:
        stored = StoredPass(location, workers, loaded["sample"].values, budget)
        scores = scoring.score(
            loaded, points, fitted, _scorer(plan, rally, loaded), workers, stored
        )
        met = enforce("scores", contracts.scores(loaded, scores, stored.facts))
        if 0 < budget < (size := stored.facts.get("matrix_bytes", 0)):
            met["notes"].append(
                f"The full score matrix ({size / 1e9:.2g} GB) is past the disk budget, "
                "so the store keeps only its reductions."
            )
        save_scores(scores, location)
        return stored.facts | {"contracts": [met], "hashes": hashes, "frozen_threshold": frozen}

    variants = [(one.method, one.fingerprint, one.matcher, one.fitting_set) for one in fitted]
    listing = hashes and (hashes, source.dataset, rally.outputs[0].fingerprint)
    inputs = _content(loaded), rally.role, points, frozen, variants, listing, budget
    return keep(plan, "scores", rally.about, inputs, make, keeps_parts=study.cumulative)


@stage("measure: {rally.name}")
def measure(
    plan: Plan,
    rally: RallyReference,
    scores: Reference,
    transforms: Sequence[Reference],
    mated: RallyReference | None,
    split: Reference | None,
    workers: Workers,
) -> Reference:
    """Compute every statistic from the reductions."""
    study, store = plan.study, plan.store
    settings = measuring.Settings(
        study.alpha, study.beta, study.resamples, study.seed, study.gallery
    )
    before = [*rally.outputs, scores, *transforms, *filter(None, [split])]

    def make(location: str) -> Facts:
        loaded, fitted = rally.load(plan), load_transforms(plan, transforms)

        def score_mated(points: OperatingPoints) -> scoring.Scores:
            other = (checked := mated or rally).load(plan)
            return scoring.score(other, points, fitted, _scorer(plan, checked, other), workers)

        reduced = load_scores(store.location(scores))
        results = measuring.measure(
            loaded, reduced, settings, fitted, score_mated if mated else None, workers
        )
        met = (one for reference in before for one in store.facts(reference).get("contracts", []))
        results.attrs["notes"] += [note for one in met for note in one["notes"]]
        if (frozen := store.facts(scores)["frozen_threshold"]) is not None:
            results.attrs["frozen_threshold"] = frozen
        datasets.save(results, f"{location}/results.zarr")
        return {"contracts": [enforce("results", contracts.results(results))]}

    checked_on = mated and (mated.outputs, plan.rallies[mated.dataset][0].digests("scores"))
    return keep(plan, "results", rally.about, (before, checked_on, settings), make)


@stage("export: {rally.name}")
def export(
    plan: Plan, rally: RallyReference, scores: Reference, path: Path, which: str, workers: Workers
) -> None:
    """Write the original's scores for other tools."""
    loaded, reduced = rally.load(plan), load_scores(plan.store.location(scores))
    scorer = _scorer(plan, rally, loaded)
    chunks = scoring.exported(loaded, reduced, which, scorer, workers)
    write_scores(path, labels_of(loaded), chunks, by=loaded.attrs["by"])


def load_transforms(plan: Plan, references: Sequence[Reference]) -> list[Transform]:
    paths = (f"{plan.store.location(one)}/transform.npz" for one in references)
    return [load_transform(files.local_copy(path)) for path in paths]


def _scorer(plan: Plan, rally: RallyReference, loaded: xr.Dataset) -> scoring.Scorer:
    if (source := plan.rallies[rally.dataset][0]).dataset.scores:
        return source.comparisons(plan.study, rally.matcher)
    return plan.matcher(rally.matcher) if "template" in loaded else None


def _content(rally: xr.Dataset) -> object:
    """All that scores and fits depend on, so that an edit to anything else costs nothing."""
    templates = [
        rally[n].values for n in ("sample", "identity", "embedding", "template") if n in rally
    ]
    return population_of(rally), pairs_of(rally), templates
