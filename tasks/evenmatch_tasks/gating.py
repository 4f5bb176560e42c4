"""Samples to quality. Our own gate decodes each photo once, and keeps its template too."""

import pandas as pd

from evenmatch.measures.enrolment import Assessment
from evenmatch.quality import Assessor, Gate, left_out, ordering, read_ofiq, vendor_checks
from evenmatch.storage.datasets import load_stage, save_stage
from evenmatch.storage.store import Facts, Output
from evenmatch.studies.samples import Samples
from evenmatch.studies.sources import Source
from evenmatch_schemas import stages
from evenmatch_tasks.session import Session, stage


@stage("quality gate")
def gate(session: Session, source: Source, samples: Samples, matcher: str) -> Assessment | None:
    """Judge each sample's quality. The gate is a mask: nothing is dropped."""
    rules, named = session.plan.study.gate, source.dataset
    assessor = session.photo_work(source, matcher).assessor if source.has_photos else None
    if rules and (named.ofiq or named.compliant):
        output = _by_another_tool(session, source, samples.used, matcher, rules)
    elif rules and assessor and not session.is_check:
        output = _by_our_measures(session, source, samples.used, matcher, rules, assessor)
    else:
        return None
    arrays, _ = load_stage("quality", output.location)
    checks = pd.DataFrame(arrays["verdict"], columns=arrays["check"], dtype="Int8")
    return Assessment(checks.mask(checks < 0).astype("boolean"), arrays["quality"])


def _by_our_measures(
    session: Session, source: Source, used: Samples, matcher: str, rules: Gate, assessor: Assessor
) -> Output:
    def make(location: str) -> Facts:
        work = session.photo_work(source, matcher)
        enrolled = work.complete(used.photos(source), session.workers)
        measures = work.measures(used.photo)
        judged = Assessment(rules.judge(measures), ordering.by_margin(rules, measures))
        facts = {"photos_enrolled": enrolled, "networks": assessor.provenance}
        return facts | _save(location, judged, measures, used)

    inputs = assessor.fingerprint, used.photo, rules.checks
    return session.keep((source.name, matcher, "quality"), inputs, make)


def _by_another_tool(
    session: Session, source: Source, used: Samples, matcher: str, rules: Gate
) -> Output:
    ofiq, column = source.dataset.ofiq, source.dataset.compliant

    def make(location: str) -> Facts:
        if ofiq:
            checks = read_ofiq(source.file(ofiq), used.table, rules)
        else:
            checks = vendor_checks(used.table, str(column))
        judged = Assessment(checks, ordering.by_failures(checks))
        return {"hashes": source.digests("ofiq")} | _save(location, judged, checks[[]], used)

    inputs = source.digests("ofiq"), column, used.table, rules.checks
    return session.keep((source.name, matcher, "quality"), inputs, make)


def _save(location: str, judged: Assessment, measures: pd.DataFrame, used: Samples) -> Facts:
    checks = judged.checks
    contract = stages.quality(checks, measures, used.table).enforce()
    arrays = {"check": checks.columns, "verdict": checks.astype("Int8").fillna(-1)}
    arrays |= {"quality": judged.quality, "measure": measures.columns, "value": measures}
    save_stage("quality", location, arrays)
    note = "The check {} was not assessed, and is left out of compliance."
    return {"contracts": [contract], "notes": [note.format(name) for name in left_out(checks)]}
