"""Results to the run's folder."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenmatch.report.pages import data_url
from evenmatch.report.wording import Slice
from evenmatch.roles import AUDIT, FOLD, HELD_OUT, MATED_CHECK, SAME_SET
from evenmatch.runs.folder import RunFolder
from evenmatch.storage import files
from evenmatch.storage.store import Facts, slug
from evenmatch.studies.catalog import Study
from evenmatch.studies.validation import validated
from evenmatch.verdicts.findings import Finding
from evenmatch.verdicts.limits import LimitCheck, by_limit, check_limits, gravest
from evenmatch_tasks import artifacts
from evenmatch_tasks.auditing import Audit
from evenmatch_tasks.sample_files import write_sample_files
from evenmatch_tasks.session import Session, stage

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

_MAIN_FIRST = (HELD_OUT, AUDIT, SAME_SET, FOLD, MATED_CHECK)
_LIBRARIES = ("evenmatch", "numpy", "numba", "xarray", "zarr", "prefect", "great-expectations")


@stage("report")
def report(session: Session, audits: Sequence[Audit]) -> Facts:
    """Write the report, the tables and the results. Earlier ones move to the folder's history."""
    plan, folder = session.plan, RunFolder(session.plan.folder)
    audits = sorted(audits, key=lambda one: _MAIN_FIRST.index(one.role))
    made_from = [(output.location, output.fingerprint) for output in session.outputs.values()]
    evidence = [repr(transform.evidence) for one in audits for transform in one.transforms]
    fingerprint = files.fingerprint(
        made_from, evidence, plan.study.model_dump(exclude={"schedule"})
    )
    if is_new := not folder.holds(fingerprint):
        folder.publish(fingerprint, lambda staging: _write(session, audits, staging))
    facts: Facts = folder.record["facts"]
    heat_map = data_url((folder.path / facts["heat_map"]).read_bytes())
    before = [*(headline for headline, _ in facts["limits"]), *facts["headlines"]]
    artifacts.show_table("Summary", facts["summary"], key="summary", before=before)
    artifacts.show_picture("FMR by pair of cohorts", heat_map, key="fmr-matrix")
    return facts | {"is_new": is_new}


def _write(session: Session, audits: Sequence[Audit], staging: Path) -> Facts:
    from evenmatch.report.writing import Report, name_of, zarr_name

    study, main = session.plan.study, audits[0].results
    watched = _under_audit(audits, study)
    limits = {(one.name, one.rally.matcher): _checked(one, study) for one in watched}
    judged = {one: _validated(one, audits) for one in audits}
    contracts = [
        {"about": ", ".join(about[:-1])} | contract
        for about, output in session.outputs.items()
        for contract in output.facts.get("contracts", [])
    ]
    page = Report(
        session.plan.name,
        [one.results for one in audits],
        {_file_name(one, x): x for one in audits if one.role == SAME_SET for x in judged[one]},
        contracts,
        {about: checks for about, checks in limits.items() if checks},
        [
            x
            for one in (watched if study.transform else audits[:1])
            for x in _advice(one, judged[one])
        ],
        _provenance(session, audits),
    )
    page.write(staging)
    for place, one in enumerate(audits):
        stored = f"{one.output('results').location}/results.zarr"
        files.copy_folder(stored, str(staging / zarr_name(place, one.results)))
    write_sample_files(session, audits, staging)
    return {
        "study": session.plan.study_name,
        "is_synthetic": page.is_synthetic,
        "summary": page.summary(),
        "headlines": [one.headline for one in page.findings()],
        "notes": main.attrs["notes"],
        "limits": [[one.headline, one.detail] for one in page.limit_findings()],
        "verdict": gravest(check.verdict for checks in limits.values() for check in checks),
        "breaches": page.breaches(),
        "heat_map": f"figures/{name_of(main)}.fmr_matrix.svg",
        "rallies": [
            _for_drift(one, study, limits[one.name, one.rally.matcher], judged[one])
            for one in watched
        ],
    }


def _under_audit(audits: Sequence[Audit], study: Study) -> list[Audit]:
    """One audit of each rally, less those that only serve a transform."""
    serving = {study.fit, study.mated} - set(study.datasets)
    firsts: dict[object, Audit] = {}
    for one in audits:
        if one.role != FOLD and one.name not in serving:
            firsts.setdefault(one.rally, one)
    return list(firsts.values())


def _checked(audit: Audit, study: Study) -> list[LimitCheck]:
    """Judge all samples, after the transform if one is in use."""
    judged = Slice(audit.results).variants()[-1 if study.transform else 0]
    if audit.frozen_threshold is not None:
        judged = judged.at_threshold(audit.frozen_threshold)
    return check_limits(judged, study.limits.model_dump(exclude_none=True))


def _for_drift(
    audit: Audit, study: Study, checks: Sequence[LimitCheck], transforms: Sequence["Transform"]
) -> Facts:
    """What `runs.drift` needs to measure the rally again at another threshold."""
    rally, scored = audit.rally, audit.output("scores")
    return {
        "rally": rally.name,
        "matcher": rally.matcher,
        "identity": rally.identity,
        "threshold": (study.threshold or [float(audit.results["threshold"][0, 0, 0])])[0],
        "target": study.fmr[:1],
        "is_fixed": bool(study.threshold),
        "scores": [scored.location, scored.fingerprint],
        "embeddings": rally.stored if rally.has_embeddings else [],
        "settings": study.model_dump(include={"alpha", "beta", "resamples", "seed"}),
        "after_transform": {
            one.fingerprint: float(Slice(audit.results, one.method)["threshold"])
            for one in transforms
        },
        "limits": [(own[0].verdict, str(own[0])) for own in by_limit(checks)],
        "remarks": [finding.headline for finding in _advice(audit, transforms)],
    }


def _validated(audit: Audit, audits: Sequence[Audit]) -> list["Transform"]:
    """The audit's transforms, with the verdict from every audit that they were new to.

    A transform in use is judged on each rally afresh. Halves speak for the fit on their whole.
    """

    def is_evidence(other: Audit) -> bool:
        if other.rally.matcher != audit.rally.matcher:
            return False
        if other.output("scores").facts["is_fitting_set"] or other.role == SAME_SET:
            return False
        if audit.fit is None:
            return other is audit or other.role == MATED_CHECK
        return other.role == FOLD or other.fit is audit.fit

    held_out = [one.results for one in audits if is_evidence(one)]
    return [validated(transform, held_out) for transform in audit.transforms]


def _advice(audit: Audit, transforms: Sequence["Transform"]) -> list[Finding]:
    where = "" if audit.fit else f" on {audit.name}"
    return [transform.advice.finding(transform.method + where) for transform in transforms]


def _file_name(fitted_on: Audit, transform: "Transform") -> str:
    return ".".join(map(slug, (fitted_on.name, fitted_on.rally.matcher, transform.method, "npz")))


def _provenance(session: Session, audits: Sequence[Audit]) -> dict[str, Any]:
    paths = {"transform", "matchers"}
    record = {
        "versions": {name: version(name) for name in _LIBRARIES},
        "settings": session.plan.study.model_dump(mode="json", exclude=paths, exclude_none=True),
        "transforms": sorted({t.fingerprint for one in audits for t in one.transforms}),
    }
    for about, output in session.outputs.items():
        made_from = {
            key: output.facts[key] for key in ("hashes", "networks") if output.facts.get(key)
        }
        record[", ".join(about)] = {"fingerprint": output.fingerprint} | made_from
    return record
