"""Results to the run's folder."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.curation.review import RETURNING, review_table
from evenmatch.inputs.tables import write_csv
from evenmatch.report.pages import data_url
from evenmatch.runs.folder import RunFolder
from evenmatch.storage import files
from evenmatch.storage.store import Facts, slug
from evenmatch.studies.alerts import breaches_of
from evenmatch.studies.rallies import sample_table
from evenmatch.studies.trials import AUDIT, FOLD, HELD_OUT, MATED_CHECK, SAME_SET
from evenmatch.studies.validation import validated
from evenmatch_tasks import artifacts
from evenmatch_tasks.auditing import Measured, scores_of
from evenmatch_tasks.session import Session, stage

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

_MAIN_FIRST = (HELD_OUT, AUDIT, SAME_SET, FOLD, MATED_CHECK)
_LIBRARIES = (
    "evenmatch",
    "numpy",
    "numba",
    "xarray",
    "zarr",
    "dask",
    "onnxruntime",
    "prefect",
    "great-expectations",
)


@stage("report")
def report(session: Session, measured: Sequence[Measured]) -> Facts:
    """Write the report, the tables and the results. Earlier ones move to the folder's history."""
    folder, study = RunFolder(session.plan.folder), session.plan.study
    measured = sorted(measured, key=lambda one: _MAIN_FIRST.index(one.audit.role))
    made_from = [output.fingerprint for _, output in session.outputs]
    fingerprint = files.fingerprint(
        made_from, study.model_dump(exclude={"schedule"}), session.plan.name
    )
    if is_new := not folder.holds(fingerprint):
        folder.publish(fingerprint, lambda staging: _write(session, measured, staging))
    facts: Facts = folder.record["facts"]
    artifacts.show_table("Summary", facts["summary"], key="summary", before=facts["headlines"])
    artifacts.show_picture(
        "FMR by pair of cohorts",
        data_url((folder.path / facts["heat_map"]).read_bytes()),
        key="fmr-matrix",
    )
    return facts | {"is_new": is_new}


def _write(session: Session, measured: Sequence[Measured], staging: Path) -> Facts:
    from evenmatch.report.findings import corrections
    from evenmatch.report.writing import Report, name_of, zarr_name

    plan, audits = session.plan, [one.load(session) for one in measured]
    # Limits and drift are about the rallies under audit, not those that only serve a transform.
    rallies = {
        (one.audit.name, one.audit.rally.matcher): (one, results)
        for one, results in reversed(list(zip(measured, audits, strict=True)))
        if one.audit.role not in (FOLD, MATED_CHECK)
        and (one.audit.name != plan.study.fit or one.audit.name in plan.study.datasets)
    }
    watched = list(reversed(rallies.values()))
    breaches = [
        one
        for _, results in watched
        for one in breaches_of(results, plan.study.limits, is_in_use=bool(plan.study.transform))
    ]
    contracts = [
        {"about": about} | one
        for about, output in session.outputs
        for one in output.facts.get("contracts", [])
    ]
    page = Report(
        plan.name,
        audits,
        _transforms(measured, audits),
        contracts,
        breaches,
        _provenance(session, measured),
    )
    page.write(staging)
    for name, transform in page.transforms.items():
        (staging / "transforms").mkdir(exist_ok=True)
        transform.save(staging / "transforms" / name)
    for place, (one, results) in enumerate(zip(measured, audits, strict=True)):
        files.copy_folder(
            f"{one.results.location}/results.zarr", str(staging / zarr_name(place, results))
        )
    _write_samples(session, measured, staging)
    return {
        "study": plan.study_name,
        "is_synthetic": page.is_synthetic,
        "summary": page.summary(),
        "headlines": [one.headline for one in page.findings()],
        "notes": audits[0].attrs["notes"],
        "breaches": breaches,
        "heat_map": f"figures/{name_of(audits[0])}.fmr_matrix.svg",
        "rallies": [
            {
                "rally": one.audit.name,
                "matcher": one.audit.rally.matcher,
                "identity": one.audit.rally.identity,
                "threshold": (plan.study.threshold or [float(results["threshold"][0, 0, 0])])[0],
                "target": plan.study.fmr[:1],
                "is_fixed": bool(plan.study.threshold),
                "scores": [one.scores.location, one.scores.fingerprint],
                "embeddings": one.audit.rally.stored if one.audit.rally.has_embeddings else [],
                "settings": {
                    key: getattr(plan.study, key) for key in ("alpha", "beta", "resamples", "seed")
                },
                "remarks": [finding.headline for finding in corrections(results)],
            }
            for one, results in watched
        ],
    }


def _transforms(
    measured: Sequence[Measured], audits: Sequence[xr.Dataset]
) -> dict[str, "Transform"]:
    """Each transform with its held-out results. Those fitted on halves vouch for the whole's."""
    found = {}
    for one in measured:
        if one.audit.role == SAME_SET:
            rally = one.audit.rally
            held_out = [
                results
                for other, results in zip(measured, audits, strict=True)
                if other.audit.rally.matcher == rally.matcher
                and (
                    other.audit.role == FOLD
                    or (other.audit.role == HELD_OUT and other.audit.fit is rally)
                )
            ]
            for transform in one.audit.transforms:
                name = ".".join(map(slug, (rally.name, rally.matcher, transform.method)))
                found[f"{name}.npz"] = validated(transform, held_out)
    return found


def _provenance(session: Session, measured: Sequence[Measured]) -> dict[str, Any]:
    stages = {
        f"{about}: {output.location.rsplit('/', 1)[1]}": {"fingerprint": output.fingerprint}
        | {key: output.facts[key] for key in ("hashes", "networks") if output.facts.get(key)}
        for about, output in session.outputs
    }
    return {
        "versions": {name: version(name) for name in _LIBRARIES},
        "settings": session.plan.study.model_dump(
            mode="json", exclude={"transform", "matchers"}, exclude_none=True
        ),
        "transforms": sorted({t.fingerprint for one in measured for t in one.audit.transforms}),
    } | stages


def _write_samples(session: Session, measured: Sequence[Measured], staging: Path) -> None:
    """The files that name samples: `samples.csv`, the review, and candidate lists if asked for."""
    from evenmatch.report import faces

    samples, reviews = [], []
    whole = {one.audit.rally: one for one in reversed(measured) if one.audit.role != FOLD}
    for rally, one in reversed(whole.items()):
        found = files.read_json(f"{one.results.location}/samples.json")
        samples.append(
            sample_table(rally, np.array(found["is_scored"])).assign(matcher=rally.matcher)
        )
        suspects, described = pd.DataFrame(found["suspects"]), rally.described()
        reviews.append(
            review_table(
                suspects, described.iloc[suspects["row"]], described.iloc[suspects["other_row"]]
            )
        )
    for one in measured:
        if one.audit.fit and (
            found := files.read_json(
                one.scores.location.removesuffix("scores") + "splits/returning.json"
            )
        ):
            returning = pd.DataFrame(found).assign(finding=RETURNING)
            sides = (
                r.described().drop_duplicates("subject").set_index("subject", drop=False)
                for r in (one.audit.rally, one.audit.fit)
            )
            reviews.append(
                review_table(
                    returning,
                    *(
                        side.loc[returning[key]]
                        for side, key in zip(sides, ("subject_a", "subject_b"), strict=True)
                    ),
                )
            )
    write_csv(pd.concat(samples), staging / "samples.csv")
    review = pd.concat(reviews).drop_duplicates(["dataset", "finding", "sample", "other_sample"])
    write_csv(review, staging / "review.csv")
    if len(review):
        faces.write_review_page(review, staging / faces.REVIEW_PAGE, seen_from=session.plan.folder)
    if session.plan.study.show_faces:
        main = measured[0]
        photos = main.audit.rally.described()["photo"].tolist()
        faces.write_candidates_page(
            scores_of(session, main.scores),
            photos,
            staging / faces.CANDIDATES_PAGE,
            seed=session.plan.study.seed,
        )
