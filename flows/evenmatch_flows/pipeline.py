"""The audit flow: one call a stage."""

from collections.abc import Iterator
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
from evenmatch_tasks.auditing import (
    Scored,
    check_split,
    compare,
    export,
    fit,
    measure,
    score,
    transform_in_use,
)
from evenmatch_tasks.enrolling import check_suite, embed, gate, ingest
from evenmatch_tasks.publishing import Audited, judge, references_of, report

_MAIN_FIRST = (HELD_OUT, AUDIT, SAME_SET, FOLD, MATED_CHECK)


@private_flow("evenmatch audit", "{plan.name}")
def audit_study(
    plan: Plan, scheduler: str | None = None, exported: tuple[Path, str] | None = None
) -> State:
    """Ingest, gate, embed, fit, score, measure, judge, compare and report."""
    with prepared(plan, scheduler) as workers:
        samples = {source: ingest(plan, source, workers) for source in plan.sources}
        audits: list[Audited] = []
        for matcher in plan.matchers():
            for trial in trials_of(plan, dict(_enrol(plan, samples, matcher, workers))):
                audits += _audit(plan, trial, workers)
        if exported:
            export(plan, audits[0].rally, audits[0].scores, *exported, workers)
        audits.sort(key=lambda one: _MAIN_FIRST.index(one.rally.role))
        judged = judge(plan, [(one.results, one.transforms) for one in audits])
        compared = [compare(plan, name, scored, workers) for name, scored in _rivals(plan, audits)]
        facts = report(plan, audits, judged, compared)
    return ending(plan, facts, [*references_of(audits), *compared])


def _enrol(
    plan: Plan, samples: dict[Source, Reference], matcher: str, workers: Workers
) -> Iterator[tuple[str, RallyReference]]:
    for name, sources in plan.rallies.items():
        outputs: list[Reference] = []
        for source in sources:
            # Its state gives the graph an edge even where there is no gate, and so no output.
            gated = gate(plan, source, matcher, samples[source], workers, return_state=True)
            quality = gated.result()
            embeddings = embed(plan, source, matcher, samples[source], workers, wait_for=[gated])
            own = [one for one in (samples[source], quality, embeddings) if one]
            outputs += own
            if source.dataset.suite:
                outputs.append(check_suite(plan, source, matcher, own))
        yield name, RallyReference(name, matcher, tuple(outputs))


def _audit(plan: Plan, trial: Trial, workers: Workers) -> Iterator[Audited]:
    splits, transforms = {}, [transform_in_use(plan)] if plan.study.transform else []
    if trial.fit:
        splits = {x: check_split(plan, trial.fit, x) for x in trial.judged if x.role != SAME_SET}
        transforms = [fit(plan, trial.fit, trial.mated, x) for x in plan.study.fitted_methods]
    for rally in trial.judged:
        split, mated = splits.get(rally), None if rally is trial.mated else trial.mated
        scores = score(plan, rally, transforms, workers)
        results = measure(plan, rally, scores, transforms, mated, split, workers)
        yield Audited(rally, split, transforms, scores, results)


def _rivals(plan: Plan, audits: list[Audited]) -> Iterator[tuple[str, list[Scored]]]:
    """Each rally under audit that has several matchers, with one set of scores for each."""
    for name in (name for name in plan.rallies if name not in plan.study.serving):
        whole = [one for one in audits if one.rally.dataset == name and one.rally.role != FOLD]
        firsts = {one.rally.matcher: (one.rally, one.scores) for one in whole[::-1]}
        if len(firsts) > 1:
            yield name, [firsts[matcher] for matcher in plan.matchers()]
