"""The pipeline: one call a stage."""

from evenmatch.roles import MATED_CHECK
from evenmatch.studies.rallies import Rally, pooled
from evenmatch.studies.sources import Source
from evenmatch.studies.trials import Trial, trials_of
from evenmatch_tasks.auditing import Audit, measure_audit, score
from evenmatch_tasks.correction import check_splits, fit, transform_in_use
from evenmatch_tasks.embedding import embed
from evenmatch_tasks.gating import gate
from evenmatch_tasks.ingestion import ingest
from evenmatch_tasks.session import Session


def audit_study(session: Session) -> list[Audit]:
    plan, audits = session.plan, []
    for matcher in plan.matchers():
        rallies = {
            name: pooled(name, [enrol(session, source, matcher) for source in sources])
            for name, sources in plan.rallies.items()
        }
        for trial in trials_of(plan.study, rallies):
            audits += judge(session, trial)
    return audits


def enrol(session: Session, source: Source, matcher: str) -> Rally:
    samples = ingest(session, source, matcher)
    quality = gate(session, source, samples, matcher)
    return embed(session, source, samples, quality, matcher)


def judge(session: Session, trial: Trial) -> list[Audit]:
    if trial.fit:
        check_splits(session, trial.fit, trial)
    transforms = fit(session, trial.fit, trial.mated) if trial.fit else transform_in_use(session)
    mated = Audit(session, trial.mated, MATED_CHECK, transforms, trial.fit) if trial.mated else None
    audits = [Audit(session, rally, role, transforms, trial.fit) for rally, role in trial.judged]
    for audit in [mated, *audits] if mated else audits:
        score(session, audit)
        measure_audit(session, audit, None if audit is mated else mated)
    return [*audits, mated] if mated else audits
