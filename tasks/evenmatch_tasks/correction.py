"""Fitting a transform on one rally, once it is known to be apart from those that judge it."""

from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from evenmatch.population import Population
from evenmatch.roles import SAME_SET
from evenmatch.scoring.thresholds import USUAL_TARGETS
from evenmatch.storage import files
from evenmatch.storage.store import Facts
from evenmatch.studies.rallies import Rally
from evenmatch.studies.trials import Trial
from evenmatch_schemas import stages
from evenmatch_tasks.session import Session, stage

if TYPE_CHECKING:
    from evenmatch.transforms import Transform


@stage("check splits")
def check_splits(session: Session, fit: Rally, trial: Trial) -> None:
    """Refuse leakage between the fitting set and each set that judges the transform."""
    for judged, role in trial.judged:
        if role != SAME_SET:
            _check_split(session, fit, judged, is_mated=False)
    if trial.mated:
        _check_split(session, fit, trial.mated, is_mated=True)


def _check_split(session: Session, fit: Rally, judged: Rally, *, is_mated: bool) -> None:
    def make(location: str) -> Facts:
        from evenmatch.transforms import returning_subjects

        contract = stages.splits(fit, judged, may_share_subjects=is_mated).enforce()
        if is_mated or session.is_check:
            return {"contracts": [contract]}
        found = returning_subjects(*_people(judged), *_people(fit))
        files.write_json(f"{location}/returning.json", found.to_dict("list"))
        note = (
            f"Subjects of {judged.name} who may be in {fit.name} under other ids, which would "
            f"flatter the transform: {len(found):,}. See review.csv."
        )
        return {"contracts": [contract], "notes": [note] if len(found) else []}

    inputs = fit.fingerprint, fit.identity, judged.fingerprint, judged.identity, is_mated
    session.keep((*judged.about(fit), "splits"), inputs, make)


@stage("fit")
def fit(session: Session, rally: Rally, mated: Rally | None) -> list["Transform"]:
    """Fit each of the study's methods, with hyper-parameters from the fitting subjects alone."""
    return [_fit(session, rally, mated, method) for method in session.plan.study.fitted_methods]


def _fit(session: Session, rally: Rally, mated: Rally | None, method: str) -> "Transform":
    from evenmatch.transforms import fit_transform, load_transform

    study = session.plan.study
    target, budget, seed = (study.fmr or USUAL_TARGETS)[0], study.fnmr_budget, study.seed

    def make(location: str) -> Facts:
        transform = fit_transform(
            *_people(rally),
            method=method,
            mated=_people(mated) if mated else None,
            target_fmr=target,
            fnmr_budget=budget,
            seed=seed,
            matcher=rally.identity,
        )
        transform.save(f"{location}/transform.npz")
        return {}

    inputs = (
        rally.fingerprint,
        rally.identity,
        mated and mated.fingerprint,
        target,
        budget,
        seed,
        version("evenmatch"),
    )
    output = session.keep((*rally.about(None), method, "transform"), inputs, make)
    return load_transform(files.local_copy(f"{output.location}/transform.npz"))


def transform_in_use(session: Session) -> list["Transform"]:
    if not (path := session.plan.study.transform):
        return []
    from evenmatch.transforms import load_transform

    return [load_transform(files.local_copy(files.join(session.plan.base, path)))]


def _people(rally: Rally) -> tuple[np.ndarray, Population]:
    return rally.embedded.embeddings, rally.embedded.population
