"""Results to the run's folder."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenmatch.report.findings import corrections
from evenmatch.report.pages import data_url
from evenmatch.runs.folder import RunFolder
from evenmatch.storage import files
from evenmatch.storage.store import Facts, slug
from evenmatch.studies.alerts import breaches_of
from evenmatch.studies.catalog import Study
from evenmatch.studies.trials import AUDIT, FOLD, HELD_OUT, MATED_CHECK, SAME_SET
from evenmatch.studies.validation import validated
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
    fingerprint = files.fingerprint(made_from, plan.study.model_dump(exclude={"schedule"}))
    if is_new := not folder.holds(fingerprint):
        folder.publish(fingerprint, lambda staging: _write(session, audits, staging))
    facts: Facts = folder.record["facts"]
    heat_map = data_url((folder.path / facts["heat_map"]).read_bytes())
    artifacts.show_table("Summary", facts["summary"], key="summary", before=facts["headlines"])
    artifacts.show_picture("FMR by pair of cohorts", heat_map, key="fmr-matrix")
    return facts | {"is_new": is_new}


def _write(session: Session, audits: Sequence[Audit], staging: Path) -> Facts:
    from evenmatch.report.writing import Report, name_of, zarr_name

    study, main = session.plan.study, audits[0].results
    watched = _under_audit(audits, study)
    breaches = [breach for one in watched for breach in breaches_of(one.results, study)]
    contracts = [
        {"about": ", ".join(about[:-1])} | contract
        for about, output in session.outputs.items()
        for contract in output.facts.get("contracts", [])
    ]
    page = Report(
        session.plan.name,
        [one.results for one in audits],
        _transforms(audits),
        contracts,
        breaches,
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
        "breaches": breaches,
        "heat_map": f"figures/{name_of(main)}.fmr_matrix.svg",
        "rallies": [_for_drift(one, study) for one in watched],
    }


def _under_audit(audits: Sequence[Audit], study: Study) -> list[Audit]:
    """One audit of each rally, less those that only serve a transform."""
    serving = {study.fit, study.mated} - set(study.datasets)
    firsts: dict[object, Audit] = {}
    for one in audits:
        if one.role != FOLD and one.name not in serving:
            firsts.setdefault(one.rally, one)
    return list(firsts.values())


def _for_drift(audit: Audit, study: Study) -> Facts:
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
        "remarks": [finding.headline for finding in corrections(audit.results)],
    }


def _transforms(audits: Sequence[Audit]) -> dict[str, "Transform"]:
    """Each transform with its held-out results. Those fitted on halves vouch for the whole's."""
    found = {}
    for own in (one for one in audits if one.role == SAME_SET):
        rally = own.rally
        halves = [one for one in audits if one.role == FOLD and one.rally.matcher == rally.matcher]
        others = [one for one in audits if one.role == HELD_OUT and one.fit is rally]
        for transform in own.transforms:
            name = ".".join(map(slug, (rally.name, rally.matcher, transform.method)))
            found[f"{name}.npz"] = validated(transform, [one.results for one in others + halves])
    return found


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
