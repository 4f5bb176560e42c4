"""From results to verdicts, and to the run's folder."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from evenmatch.catalog.plans import Plan
from evenmatch.catalog.trials import RallyReference
from evenmatch.inputs.exports import write_csv
from evenmatch.population import FOLD, HELD_OUT
from evenmatch.rally import whereabouts
from evenmatch.report import faces
from evenmatch.report.pages import data_url
from evenmatch.report.writing import Report
from evenmatch.runs.decisions import REVIEW, with_decisions
from evenmatch.runs.drift import drift_record
from evenmatch.runs.folder import RunFolder
from evenmatch.runs.sample_table import sample_table
from evenmatch.stages import judge as judging
from evenmatch.stages.judge import Judgement
from evenmatch.stages.measure import review
from evenmatch.stages.stored import load_comparison, load_results, load_scores
from evenmatch.storage import files
from evenmatch.storage.store import Facts, Reference
from evenmatch_tasks import artifacts
from evenmatch_tasks.auditing import load_transforms
from evenmatch_tasks.stage import stage

_LIBRARIES = ("evenmatch", "numpy", "numba", "xarray", "zarr", "prefect", "great-expectations")


class Audited(NamedTuple):
    """What one audit was made from, and what it gave."""

    rally: RallyReference
    split: Reference | None
    transforms: Sequence[Reference]
    scores: Reference
    results: Reference


def references_of(audits: Sequence[Audited]) -> list[Reference]:
    listed = ((*x.rally.outputs, x.split, *x.transforms, x.scores, x.results) for x in audits)
    return list(dict.fromkeys(reference for some in listed for reference in some if reference))


@stage("judge: {plan.name}")
def judge(plan: Plan, audits: Sequence[tuple[Reference, Sequence[Reference]]]) -> list[Judgement]:
    """Give the verdict on each limit and each transform, from each audit's results."""
    study, loaded = plan.study, []
    for results, transforms in audits:
        found = load_results(plan.store.location(results))
        loaded.append((found, load_transforms(plan, transforms)))
    return judging.judge(loaded, study.limits.given, study.serving)


@stage("report: {plan.name}")
def report(
    plan: Plan,
    audits: Sequence[Audited],
    judged: Sequence[Judgement],
    compared: Sequence[Reference],
) -> Facts:
    """Write the report, the tables and the results. Earlier ones move to the folder's history."""
    folder, references, study = (
        RunFolder(plan.folder),
        [*references_of(audits), *compared],
        plan.study,
    )
    paths, contracts = {"transform", "matchers"}, []
    provenance: Facts = {
        "versions": {name: version(name) for name in _LIBRARIES},
        "settings": study.model_dump(mode="json", exclude=paths, exclude_none=True),
        "transforms": sorted({x.fingerprint for one in judged for x in one.transforms}),
    }
    for one in references:
        facts = plan.store.facts(one)
        contracts += [{"about": ", ".join(one.about)} | met for met in facts.get("contracts", [])]
        made_from = {key: facts[key] for key in ("hashes", "networks") if facts.get(key)}
        provenance[one.name] = {"fingerprint": one.fingerprint} | made_from

    def write(staging: Path) -> Facts:
        records, suspects = _write_samples(plan, audits, judged, staging)
        tables = {one.about[0]: load_comparison(plan.store.location(one)) for one in compared}
        page = Report(
            plan.name, judged, study.limits.given, tables, contracts, provenance, suspects
        )
        gist = page.write(staging)
        manifests = {source.name: source.manifest for source in plan.sources}
        return gist | {"study": plan.study_name, "rallies": records, "manifests": manifests}

    is_new = folder.publish((plan.store, references, study.model_dump(exclude={"schedule"})), write)
    shown: Facts = folder.record["facts"]
    before = [line.strip(" -") for heading, lines in shown["screen"] for line in (heading, *lines)]
    artifacts.show_table("Summary", shown["summary"], key="summary", before=before)
    heat_map = data_url((folder.path / shown["heat_map"]).read_bytes())
    artifacts.show_picture("FMR by pair of cohorts", heat_map, key="fmr-matrix")
    return shown | {"is_new": is_new}


def _write_samples(
    plan: Plan, audits: Sequence[Audited], judged: Sequence[Judgement], staging: Path
) -> tuple[list[Facts], int]:
    """Write the files that name samples. Return the drift records, and the review's length."""
    store, samples, suspects, records = plan.store, dict[object, pd.DataFrame](), [], []
    for audit, judgement in zip(audits, judged, strict=True):
        if audit.rally.role == FOLD or audit.rally.about[:2] in samples:
            continue
        rally, scores = audit.rally.load(plan), load_scores(store.location(audit.scores))
        if plan.study.show_faces and not samples:
            photos = whereabouts(rally)["photo"].tolist()
            faces.write_candidates_page(scores, photos, staging, seed=plan.study.seed)
        samples[audit.rally.about[:2]] = sample_table(rally, scores.population)
        suspects.append(review(rally, scores))
        if judgement.is_watched:
            records.append(drift_record(plan, judgement, rally, audit.rally.outputs, audit.scores))
    splits = [store.location(x.split) for x in audits if x.split and x.rally.role == HELD_OUT]
    suspects += [pd.DataFrame(files.read_json(f"{split}/returning.json")) for split in splits]
    listed = pd.concat(suspects).drop_duplicates(["dataset", "finding", "sample", "other_sample"])
    write_csv(pd.concat(samples.values()), staging / "samples.csv")
    write_csv(with_decisions(plan, listed), staging / REVIEW)
    if len(listed):
        faces.write_review_page(listed, staging, seen_from=plan.folder)
    return records, len(listed)
