"""The files that name samples: `samples.csv`, the review, and candidate lists if asked for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch.curation.review import RETURNING, review_table
from evenmatch.inputs.exports import write_csv
from evenmatch.report import faces
from evenmatch.roles import FOLD, HELD_OUT
from evenmatch.storage import files
from evenmatch.studies.rallies import Rally
from evenmatch.studies.sample_table import sample_table
from evenmatch_tasks.auditing import Audit
from evenmatch_tasks.session import Session


def write_sample_files(session: Session, audits: Sequence[Audit], staging: Path) -> None:
    whole = {one.rally: one for one in audits if one.role != FOLD}.values()
    write_csv(pd.concat(map(_samples, whole)), staging / "samples.csv")
    returning = [_returning(one, one.fit) for one in audits if one.fit and one.role == HELD_OUT]
    review = pd.concat([*map(_suspects, whole), *returning])
    review = review.drop_duplicates(["dataset", "finding", "sample", "other_sample"])
    write_csv(review, staging / "review.csv")
    if len(review):
        faces.write_review_page(review, staging, seen_from=session.plan.folder)
    if session.plan.study.show_faces:
        photos = audits[0].rally.described()["photo"].tolist()
        faces.write_candidates_page(audits[0].scores, photos, staging, seed=session.plan.study.seed)


def _samples(audit: Audit) -> pd.DataFrame:
    is_scored = files.read_json(f"{audit.output('results').location}/is_scored.json")
    return sample_table(audit.rally, np.array(is_scored))


def _suspects(audit: Audit) -> pd.DataFrame:
    found = pd.DataFrame(files.read_json(f"{audit.output('results').location}/suspects.json"))
    described = audit.rally.described()
    return review_table(found, described.iloc[found["row"]], described.iloc[found["other_row"]])


def _returning(audit: Audit, fit: Rally) -> pd.DataFrame:
    found = pd.DataFrame(files.read_json(f"{audit.output('splits').location}/returning.json"))

    def first_samples(rally: Rally, subjects: pd.Series) -> pd.DataFrame:
        firsts = rally.described().drop_duplicates("subject")
        return firsts.set_index("subject", drop=False).loc[subjects]

    here, there = (
        first_samples(audit.rally, found["subject_a"]),
        first_samples(fit, found["subject_b"]),
    )
    return review_table(found.assign(finding=RETURNING), here, there)
