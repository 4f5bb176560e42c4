"""Giving each sample its template. One that has none is a failure to enrol."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.curation.placeholders import PLACEHOLDER, holds_placeholder
from evenmatch.errors import enforce
from evenmatch.inputs.cohorts import faulty_rows, source_of
from evenmatch.inputs.embeddings import enrolment
from evenmatch.matchers import Matcher
from evenmatch.population import ENROLLED
from evenmatch.rally import labels_of
from evenmatch.variables import EMBEDDINGS, described

if TYPE_CHECKING:
    from evenmatch.photos.rallies import Enrolled

NO_EMBEDDING = "no embedding"
# Normalising a network's input twice gives 0.9 or so; sound networks stay well below.
COLLAPSED = 0.87
_MOST_SUBJECTS = 2000  # whose mean cosine is taken


def embed(rally: xr.Dataset, embeddings: np.ndarray, identity: str | None = None) -> xr.Dataset:
    """`embeddings` has a row for each sample, or for each row of the manifest.

    NaN, zeros and placeholders are failures to enrol. Embeddings that would mislead are refused.
    """
    if len(embeddings) != rally.sizes["sample"]:
        embeddings = embeddings[rally["manifest_place"].values]
    (has_direction, norms), status = enrolment(embeddings), rally["status"].values.copy()
    status[(status == ENROLLED) & ~has_direction] = NO_EMBEDDING
    is_enrolled, subject = status == ENROLLED, pd.factorize(rally["subject"].values)[0]
    is_broken = is_enrolled & ~np.isfinite(norms)
    is_enrolled &= ~is_broken
    is_held = holds_placeholder(embeddings, norms, subject, is_enrolled)
    status[is_held] = PLACEHOLDER

    rows = np.flatnonzero(is_enrolled & ~is_held)
    rows = rows[np.unique(subject[rows], return_index=True)[1]]
    rows = rows[:: len(rows) // _MOST_SUBJECTS + 1]
    total = (1 / norms[rows]) @ embeddings[rows]
    cosine = (total @ total - len(rows)) / max(len(rows) * (len(rows) - 1), 1)
    rally = _with(rally, identity, status=status, embedding=embeddings)
    labels, broken = labels_of(rally), "sample {sample!r} has infinity, or NaN beside numbers"
    collapsed = (
        f"{source_of(labels)}: the embeddings have collapsed: different subjects have a mean "
        f"cosine of {cosine:.3f}. Is the network's input normalised twice?"
    )
    faults = {
        "embeddings are finite": faulty_rows(labels, is_broken, "embedding", broken),
        "embeddings are not collapsed": [collapsed] * bool(cosine > COLLAPSED),
    }
    return _checked(rally, faults)


def embed_photos(rally: xr.Dataset, enrolled: "Enrolled", matcher: Matcher) -> xr.Dataset:
    rally = _with(rally, matcher.fingerprint, status=np.array(enrolled.status, object))
    if matcher.is_opaque:
        return _checked(_with(rally, None, template=np.array(enrolled.templates, object)), {})
    sizes = np.array([len(template) // 4 for template in enrolled.templates])
    is_odd, odd = (sizes > 0) & (sizes < sizes.max()), "has fewer dimensions than the others"
    _checked(
        rally, {"embeddings have one size": faulty_rows(labels_of(rally), is_odd, "embedding", odd)}
    )
    embeddings = np.full((len(sizes), sizes.max()), np.nan, np.float32)
    embeddings[sizes > 0] = np.frombuffer(b"".join(enrolled.templates), "f4").reshape(
        -1, sizes.max()
    )
    return embed(rally, embeddings)


def _with(rally: xr.Dataset, identity: str | None, **arrays: np.ndarray) -> xr.Dataset:
    known = np.array([identity], object).repeat(rally.sizes["sample"]) if identity else None
    return rally.assign(described(EMBEDDINGS, identity=known, **arrays))


def _checked(rally: xr.Dataset, faults: dict[str, list[str]]) -> xr.Dataset:
    source, enrolled = rally["manifest"].values[0], (rally["status"].values == ENROLLED).sum()
    too_few = f"{source}: only {enrolled} of the samples enrolled, and a pair takes two."
    too_few += " Are the photos where the manifest says?" * ("photo_digest" in rally)
    mixed = f"{source}: the samples come from several matchers. A rally needs one throughout."
    faults["at least two samples enrol"] = [too_few] * bool(enrolled < 2)
    faults["one matcher made all templates"] = [mixed] * (len(set(rally["identity"].values)) > 1)
    enforce("embeddings", faults)
    return rally
