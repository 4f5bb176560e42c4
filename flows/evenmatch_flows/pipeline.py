"""The audit flow: one call a stage."""

from pathlib import Path

from prefect.states import State

from evenmatch.catalog.plans import Plan
from evenmatch.catalog.sources import Source
from evenmatch.catalog.trials import RallyReference, Trial, trials_of
from evenmatch.population import AUDIT, FOLD, HELD_OUT, MATED_CHECK, SAME_SET
from evenmatch.storage.store import Reference
from evenmatch.workers import Workers
from evenmatch_flows.endings import ending, private_flow
from evenmatch_flows.running import prepared
from evenmatch_tasks.auditing import check_split, export, fit, measure, score, transform_in_use
from evenmatch_tasks.enrolling import check_suite, embed, gate, ingest
from evenmatch_tasks.publishing import Audited, judge, references_of, report

_MAIN_FIRST = (HELD_OUT, AUDIT, SAME_SET, FOLD, MATED_CHECK)


@private_flow("evenmatch audit", "{plan.name}")
def audit_study(
    plan: Plan, scheduler: str | None = None, exported: tuple[Path, str] | None = None
) -> State:
    """Ingest, gate, embed, fit, score, measure, judge and report."""
    with prepared(plan, scheduler) as workers:
        samples = {source: ingest(plan, source, workers) for source in plan.sources}
        audits = []
        for matcher in plan.matchers():
            rallies = {
                name: RallyReference(
                    name,
                    matcher,
                    sum((_enrol(plan, x, matcher, samples[x], workers) for x in sources), ()),
                )
                for name, sources in plan.rallies.items()
            }
            audits += [
                one for trial in trials_of(plan, rallies) for one in _try(plan, trial, workers)
            ]
        if exported:
            export(plan, audits[0].rally, audits[0].scores, *exported, workers)
        audits.sort(key=lambda one: _MAIN_FIRST.index(one.rally.role))
        judged = judge(plan, [(one.results, one.transforms) for one in audits])
        facts = report(plan, audits, judged)
    return ending(plan, facts, references_of(audits))


def _enrol(
    plan: Plan, source: Source, matcher: str, samples: Reference, workers: Workers
) -> tuple[Reference, ...]:
    quality = gate(plan, source, matcher, samples, workers)
    embeddings = embed(plan, source, matcher, samples, workers, wait_for=[quality])
    outputs = [one for one in (samples, quality, embeddings) if one]
    return *outputs, *(
        [check_suite(plan, source, matcher, outputs)] if source.dataset.suite else []
    )


def _try(plan: Plan, trial: Trial, workers: Workers) -> list[Audited]:
    splits, transforms = {}, [transform_in_use(plan)] if plan.study.transform else []
    if trial.fit:
        splits = {x: check_split(plan, trial.fit, x) for x in trial.judged if x.role != SAME_SET}
        transforms = [
            fit(plan, trial.fit, trial.mated, method) for method in plan.study.fitted_methods
        ]
    audits = []
    for rally in trial.judged:
        scores, mated = (
            score(plan, rally, transforms, workers),
            None if rally is trial.mated else trial.mated,
        )
        results = measure(plan, rally, scores, transforms, mated, splits.get(rally), workers)
        audits.append(Audited(rally, splits.get(rally), transforms, scores, results))
    return audits
