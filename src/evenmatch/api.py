"""The Python interface. It needs no server, and imports neither Prefect nor Great Expectations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import Bands, populate
from evenmatch.inputs.embeddings import read_embeddings
from evenmatch.inputs.manifests import read_roles
from evenmatch.inputs.pairs import read_pairs
from evenmatch.measures.enrolment import Assessment
from evenmatch.measures.projection import Gallery
from evenmatch.measures.results import Settings, measure
from evenmatch.population import Population
from evenmatch.scoring.embedded import Embedded
from evenmatch.scoring.listed import score_listed
from evenmatch.scoring.reductions import Scale
from evenmatch.scoring.thresholds import OneOrMore, OperatingPoints
from evenmatch.workers import Workers

if TYPE_CHECKING:
    from evenmatch.transforms import Transform


def audit(
    embeddings: Any,
    labels: pd.DataFrame,
    *,
    by: str | Sequence[str] = (),
    target_fmr: OneOrMore = None,
    threshold: OneOrMore = None,
    transform: "Transform | Sequence[Transform] | None" = None,
    pairs: str | Path | pd.DataFrame | None = None,
    roles: str | None = None,
    compliant: str | None = None,
    bands: Bands | None = None,
    gallery: Gallery = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    resamples: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> xr.Dataset:
    """Audit a matcher by the cosines of its embeddings. A pair matches when score > threshold.

    Args:
        embeddings: (n, d), as an array or a file. A row of NaN or zeros is a failure to enrol.
        labels: n rows, with a `subject` column and the columns in `by`.
        by: the columns whose values, joined by a space, name a cohort.
        target_fmr: one pooled FMR or several. The default is 1e-3, with 1e-4 and 1e-5 where they
            would rest on 30 errors. One that the data cannot support gives NaN, and a note.
        threshold: one fixed threshold or several, instead of the targets or after them.
        transform: one transform or several, each judged as a variant beside `original`.
        pairs: compare only these pairs of samples.
        roles: a column that says `probe` or `reference`; compare the one set with the other.
        compliant: a pass/fail column from a quality gate, which adds the subset `compliant`.
        bands: edges at which to cut numeric columns, as in `{"age": [30, 50]}`.
        gallery: a gallery to project FPIR onto: its size, or each cohort's.
        alpha, beta: the weights of FMR and FNMR in the fairness summaries.
        resamples: draws for tests, chance levels and the summaries' intervals; 0 skips them.
        threads: one a core if left out.

    Returns:
        A Dataset with the dims `variant`, `subset` and `operating_point`. Each variable's meaning
        is in its attrs, and `attrs["notes"]` says what limits the results.

    Raises:
        InputError: the input cannot be used; the message names the row and the cause.
    """
    points = OperatingPoints.of(target_fmr, threshold)
    settings, workers = Settings(alpha, beta, resamples, seed, gallery), Workers(threads)
    population, gate = _people(labels, by, bands, roles, compliant)
    embedded = Embedded.of(read_embeddings(embeddings, labels), labels, population)
    transforms, notes = [], []
    if transform is not None:
        from evenmatch.transforms.usage import notes_on_use

        transforms = list(transform) if isinstance(transform, Sequence) else [transform]
        notes = notes_on_use(transforms, embedded.embeddings, embedded.population)
    variants = embedded.variants(transforms, workers)
    listed = None if pairs is None else read_pairs(pairs, labels)
    scores = embedded.score(variants, embedded.comparable(variants, points, listed), pairs=listed)
    scores = replace(scores, notes=[*scores.notes, *notes])
    return measure(scores, settings, cosines=variants, assessment=gate, workers=workers)


def audit_scores(
    source: Any,
    labels: pd.DataFrame | None = None,
    *,
    by: str | Sequence[str] = (),
    column: str | None = None,
    distances: bool = False,
    target_fmr: OneOrMore = None,
    threshold: OneOrMore = None,
    roles: str | None = None,
    compliant: str | None = None,
    bands: Bands | None = None,
    gallery: Gallery = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    resamples: int = 1000,
    seed: int = 0,
    encoding: str | None = None,
) -> xr.Dataset:
    """Audit a matcher by its scores. The results, and the other options, are those of `audit`.

    Args:
        source: a score table or matrix, as a file or in memory, or two lists (mated, non-mated).
        labels: the manifest, unless the table carries its own subjects and cohorts.
        column: which matcher's scores to take from a table that has several.
        distances: lower is more alike, and a pair matches when distance < threshold.
        encoding: the text encoding of the file.
    """
    from evenmatch.inputs.scores import read_scores

    points = OperatingPoints.of(target_fmr, threshold)
    settings = Settings(alpha, beta, resamples, seed, gallery)
    if labels is not None:
        _people(labels, by, bands, roles, compliant)  # refuse before a long read
    options: dict[str, Any] = {"column": column, "roles": roles or "role", "encoding": encoding}
    with read_scores(source, labels, by=_columns(by), **options) as listed:
        population, gate = _people(listed.labels, by, bands, roles, compliant)
        scale = Scale.spanning(listed.lowest, listed.highest, are_distances=distances)
        return measure(score_listed(listed, population, points, scale), settings, assessment=gate)


def fit(
    embeddings: Any,
    labels: pd.DataFrame,
    *,
    by: str | Sequence[str],
    method: str = "auto",
    mated: tuple[Any, pd.DataFrame] | None = None,
    target_fmr: float = 1e-3,
    fnmr_budget: float = 1.25,
    bands: Bands | None = None,
    shuffles: int = 1000,
    seed: int = 0,
    matcher: str | None = None,
) -> "Transform":
    """Fit a transform that evens out false matches between cohorts.

    Args:
        method: `auto`, `svd` (Howard et al.), `erase` or `equalize`.
        mated: (embeddings, labels) with several samples a subject, to measure the cost in FNMR.
        fnmr_budget: how many times the original FNMR it may cost, at equal FMR on the same people.
        shuffles: label shuffles for the null of the clustering index.
        matcher: a name to record, so that the transform is refused for another matcher.
    """
    from evenmatch.transforms import fit_transform

    def enrolled(
        embeddings: Any, labels: pd.DataFrame, by: str | Sequence[str]
    ) -> tuple[np.ndarray, Population]:
        population, _ = _people(labels, by, bands if by else None)
        embedded = Embedded.of(read_embeddings(embeddings, labels), labels, population)
        return embedded.embeddings, embedded.population

    return fit_transform(
        *enrolled(embeddings, labels, by),
        method=method,
        mated=None if mated is None else enrolled(*mated, ()),
        target_fmr=OperatingPoints.of(target_fmr).targets[0],
        fnmr_budget=fnmr_budget,
        shuffles=shuffles,
        seed=seed,
        matcher=matcher,
    )


def _columns(by: str | Sequence[str]) -> list[str]:
    return [by] if isinstance(by, str) else list(by)


def _people(
    labels: pd.DataFrame,
    by: str | Sequence[str],
    bands: Bands | None,
    roles: str | None = None,
    compliant: str | None = None,
) -> tuple[Population, Assessment | None]:
    if not isinstance(labels, pd.DataFrame):
        raise InputError("labels is a pandas DataFrame with a `subject` column.")
    population = populate(labels, _columns(by), bands)
    if roles is not None:
        population = replace(population, is_reference=read_roles(labels, roles))
    if compliant is None:
        return population, None
    from evenmatch.quality import compliance, ordering, vendor_checks

    checks = vendor_checks(labels, compliant)
    gate = Assessment(checks, ordering.by_failures(checks))
    return replace(population, is_compliant=compliance(checks)), gate
