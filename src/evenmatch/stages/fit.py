"""Fitting a transform on one rally, and keeping that rally apart from those that judge it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.curation.review import RETURNING, review_table
from evenmatch.errors import InputError, enforce
from evenmatch.inputs.cohorts import faulty_rows
from evenmatch.population import ENROLLED, MATED_CHECK, Population
from evenmatch.rally import embeddings_of, identity_of, labels_of, population_of, whereabouts
from evenmatch.transforms import Transform, fit_transform, returning_subjects
from evenmatch.transforms.vectors import row_hashes


def fit(rally: xr.Dataset, mated: xr.Dataset | None = None, **settings: Any) -> Transform:
    """`settings` are those of `fit_transform`."""
    if mated is not None:
        _refuse_another_matcher(mated, identity_of(rally), rally.sizes.get("dimension"))
    others = None if mated is None else _people(mated)
    return fit_transform(*_people(rally), mated=others, matcher=identity_of(rally), **settings)


def check_split(fitted_on: xr.Dataset, rally: xr.Dataset) -> None:
    """Before a fit: refuse a rally that shares people or images with the one to fit on."""
    _refuse_another_matcher(rally, identity_of(fitted_on), fitted_on.sizes.get("dimension"))
    is_subject = pd.Index(rally["subject"].values).isin(fitted_on["subject"].values)
    is_image = np.zeros(len(is_subject), bool)
    if "photo_digest" in rally and "photo_digest" in fitted_on:
        is_image |= (
            whereabouts(rally)["photo_digest"]
            .isin({*fitted_on["photo_digest"].values} - {""})
            .values
        )
    if "embedding" in rally and "embedding" in fitted_on:
        theirs = embeddings_of(fitted_on)[fitted_on["status"].values == ENROLLED]
        is_image |= np.isin(row_hashes(embeddings_of(rally)), row_hashes(theirs))
    _refuse_overlap(rally, fitted_on.attrs["name"], is_subject, is_image)


def fitted_on_it(rally: xr.Dataset, transforms: Sequence[Transform]) -> list[Transform]:
    """After a fit: those whose very fitting set this is. Any other overlap is refused."""
    if not all(isinstance(one, Transform) for one in transforms):
        raise InputError("A transform comes from `fit` or from `load_transform`.")
    found, hashes = [], row_hashes(embeddings_of(rally))
    is_enrolled = rally["status"].values == ENROLLED
    for transform in transforms:
        _refuse_another_matcher(rally, transform.matcher, transform.dimensions)
        known = transform.fitting_set
        ours = known.of_ids(rally["subject"].values), known.of_rows(hashes)
        theirs = known.subjects, known.rows
        if all(map(np.array_equal, (np.unique(x[is_enrolled]) for x in ours), theirs)):
            found.append(transform)
        else:
            is_subject, is_image = (x & is_enrolled for x in map(np.isin, ours, theirs))
            _refuse_overlap(rally, "the fitting set", is_subject, is_image)
    return found


def returning(fitted_on: xr.Dataset, rally: xr.Dataset) -> pd.DataFrame:
    """Rows for the review: the subjects who seem to be in both rallies, under different ids."""
    found = returning_subjects(*_people(rally), *_people(fitted_on))
    here, there = (
        whereabouts(one)
        .drop_duplicates("subject")
        .set_index("subject", drop=False)
        .loc[found[side]]
        for one, side in ((rally, "subject_a"), (fitted_on, "subject_b"))
    )
    return review_table(found.assign(finding=RETURNING), here, there)


def _people(rally: xr.Dataset) -> tuple[np.ndarray, Population]:
    return embeddings_of(rally), population_of(rally)


def _refuse_another_matcher(
    rally: xr.Dataset, identity: str | None, dimensions: int | None
) -> None:
    sides = {
        "matcher {}": (identity, identity_of(rally)),
        "{} dimensions": (dimensions, rally.sizes.get("dimension")),
    }
    problems = [
        f"{rally['manifest'].values[0]}: the transform is for {what.format(fitted)}, but these "
        f"embeddings, with {what.format(given)}, come from another matcher or alignment."
        for what, (fitted, given) in sides.items()
        if fitted and given and fitted != given
    ]
    enforce("splits", {"one matcher made both sets": problems})


def _refuse_overlap(
    rally: xr.Dataset, other: str, is_subject: np.ndarray, is_image: np.ndarray
) -> None:
    if rally.attrs["role"] == MATED_CHECK:  # it may use the fitting subjects, as Howard's does
        return
    labels = labels_of(rally)
    where = f"is also in {other}, on which the transform is fitted".replace("{", "{{").replace(
        "}", "}}"
    )
    subjects = faulty_rows(labels, is_subject, "subject", "subject {cell!r} " + where)
    images = faulty_rows(labels, is_image, "sample", "the image of {cell!r} " + where)
    shared, everyone = labels["subject"][is_subject].nunique(), labels["subject"].nunique()
    subjects[:0] = [
        f"{shared:,} of {everyone:,} subject ids are in {other}, which flatters the transform. "
        "Leave them out, or, if they are other people, give them ids of their own."
    ] * bool(subjects)
    images[:0] = [
        f"{is_image.sum():,} of {len(labels):,} images are in {other}. Leave their subjects out."
    ] * bool(images)
    enforce(
        "splits",
        {
            "no subject is shared with the fitting set": subjects,
            "no image is shared with the fitting set": images,
        },
    )
