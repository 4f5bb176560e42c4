"""A manifest's rows to the samples that take part, with their cohorts and protocol."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.curation.review import apply_decisions
from evenmatch.errors import BrokenContract, InputError, enforce
from evenmatch.inputs.cohorts import Bands, faulty_rows, populate, source_of
from evenmatch.inputs.manifests import read_roles
from evenmatch.inputs.text import column_name
from evenmatch.rally import labels_of, whereabouts, with_labels
from evenmatch.storage.home import is_forgotten
from evenmatch.storage.photos import photo_digests
from evenmatch.variables import SAMPLES, described
from evenmatch.workers import Workers


def ingest(
    rally: xr.Dataset,
    *,
    by: Sequence[str] = (),
    bands: Mapping[str, Sequence[float]] = {},
    roles: str | None = None,
    pairs: pd.DataFrame | None = None,
    exclusions: str | Path | None = None,
    is_mated_check: bool = False,
) -> xr.Dataset:
    """Apply the review's decisions, leave out those who withdrew, and check the labels of the rest.

    `pairs` is as `read_pairs` gives it. A mated check need not have every column in `by`.
    """
    labels, name = labels_of(rally), rally.attrs["name"]
    if unused := {*map(column_name, bands)} - {*map(column_name, by)}:
        raise InputError(f"There are bands for {unused.pop()!r}, which is not in `by`.")
    absent = {*map(column_name, by)} - {*map(column_name, labels)} if is_mated_check else ()
    by = [column for column in by if column_name(column) not in absent]
    edges = {c: np.ravel(x).tolist() for c, x in bands.items() if column_name(c) not in absent}
    if pairs is not None:
        listed = {"pair_places": pairs[["probe", "reference"]].T, "pair_fold": pairs["fold"]}
        rally = rally.drop_dims("pair", errors="ignore")
        rally = rally.assign(described(SAMPLES, manifest_place=range(len(labels)), **listed))

    has_withdrawn = np.array(is_forgotten(labels["subject"]), bool)
    is_excluded = np.zeros(len(labels), bool)
    if exclusions:
        labels, is_excluded = apply_decisions(labels, Path(exclusions), dataset=name, labels=by)
        has_withdrawn |= is_forgotten(labels["subject"])
        rally = with_labels(rally, labels)
    left_out = {
        "because consent was withdrawn": has_withdrawn.sum(),
        "by the exclusions file": (is_excluded & ~has_withdrawn).sum(),
    }
    notes = [f"Samples of {name} left out {why}: {n:,}." for why, n in left_out.items() if n]
    if notes:
        rally = set_aside(rally.isel(sample=~has_withdrawn), is_excluded[~has_withdrawn])
        labels = labels[~has_withdrawn & ~is_excluded]

    _check(labels, rally["manifest"].values, by, edges)
    if roles:
        rally = rally.assign(described(SAMPLES, is_reference=read_roles(labels, roles)))
    return rally.assign_attrs(by=by, bands=edges, notes=[*rally.attrs["notes"], *notes])


def set_aside(rally: xr.Dataset, is_excluded: np.ndarray) -> xr.Dataset:
    """Excluded samples leave the rally. Its attrs remember them, for `samples.csv`."""
    excluded = rally.isel(sample=is_excluded)
    rows = whereabouts(excluded).assign(place=excluded["manifest_place"].values).to_dict("records")
    return rally.isel(sample=~is_excluded).assign_attrs(excluded=[*rally.attrs["excluded"], *rows])


def with_photos(rally: xr.Dataset, workers: Workers) -> xr.Dataset:
    """With each photo's digest, by which the work on it is known."""
    if "path" not in rally:
        raise InputError(
            f"{source_of(labels_of(rally))}: no column 'path', which photos need. "
            "Add one, or give embeddings or scores."
        )
    digests = photo_digests(whereabouts(rally)["photo"].tolist(), workers)
    return rally.assign(described(SAMPLES, photo_digest=np.array(digests, object)))


def _check(labels: pd.DataFrame, manifest: np.ndarray, by: Sequence[str], bands: Bands) -> None:
    ids = pd.DataFrame({"manifest": manifest, "sample": labels["sample"].values}, dtype=object)
    is_blank, repeated = (ids["sample"] == "").values, "{cell} is listed more than once"
    is_repeated = ids.duplicated(keep=False).values & ~is_blank
    faults = {
        "there are rows": [f"{source_of(labels)}: no row is left to audit."] * labels.empty,
        "every sample has an id": faulty_rows(labels, is_blank, "sample", "is blank"),
        "sample ids are unique": faulty_rows(labels, is_repeated, "sample", repeated),
    }
    try:
        populate(labels, by, bands)
    except BrokenContract as error:
        faults = error.broken | faults
    enforce("manifest and labels", faults)
