"""The pipeline: one call a stage."""

from evenmatch.studies.rallies import Rally, pooled
from evenmatch.studies.sources import Source
from evenmatch.studies.trials import MATED_CHECK, Trial, trials_of
from evenmatch_tasks.auditing import Audit, Measured, measure_audit, score
from evenmatch_tasks.correction import check_splits, fit, transform_in_use
from evenmatch_tasks.enrolment import embed, gate
from evenmatch_tasks.ingestion import ingest
from evenmatch_tasks.session import Session


def audit_study(session: Session) -> list[Measured]:
    plan, measured = session.plan, []
    for matcher in plan.matchers():
        rallies = {
            name: pooled(name, [enrol(session, source, matcher) for source in sources])
            for name, sources in plan.rallies.items()
        }
        for trial in trials_of(plan.study, rallies):
            measured += judge(session, trial)
    return measured


def enrol(session: Session, source: Source, matcher: str) -> Rally:
    samples = ingest(session, source, matcher)
    quality = gate(session, source, samples, matcher)
    return embed(session, source, samples, quality, matcher)


def judge(session: Session, trial: Trial) -> list[Measured]:
    if trial.fit:
        check_splits(session, trial.fit, trial)
    transforms = fit(session, trial.fit, trial.mated) if trial.fit else transform_in_use(session)
    mated, measured = None, []
    if trial.mated:
        audit = Audit(trial.mated, MATED_CHECK, transforms, trial.fit)
        mated = score(session, audit)
        measured.append(measure_audit(session, audit, mated, None))
    for rally, role in trial.judged:
        audit = Audit(rally, role, transforms, trial.fit)
        measured.append(measure_audit(session, audit, score(session, audit), mated))
    return measured
