"""A rally as one matcher sees it once it is enrolled: whole, pooled with others, or in folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import Bands, populate
from evenmatch.inputs.manifests import read_roles
from evenmatch.measures.enrolment import Assessment
from evenmatch.population import ENROLLED, Population
from evenmatch.quality.gate import compliance
from evenmatch.scoring.embedded import Embedded
from evenmatch.storage import files
from evenmatch.storage.store import slug
from evenmatch.studies.catalog import Study
from evenmatch.studies.samples import Samples
from evenmatch.studies.sources import Source

NO_EMBEDDING = "no embedding"
_ARRAYS = ("place", "arrival", "photo", "status", "templates")


@dataclass(frozen=True, eq=False)
class Rally:
    """One entry a sample in each array."""

    name: str
    sources: tuple[Source, ...]
    matcher: str
    identity: str | None  # what the templates depend on, as far as that is known
    by: Sequence[str]
    bands: Bands
    labels: pd.DataFrame
    place: np.ndarray
    arrival: np.ndarray  # index into sources
    photo: np.ndarray
    status: np.ndarray
    assessment: Assessment | None
    templates: np.ndarray | None  # embeddings, or opaque templates as objects; None for score files
    stored: tuple[str, ...]  # where the store holds the templates
    origin: str  # fingerprint of the templates
    excluded: pd.DataFrame  # rows of the manifest that take no part

    @classmethod
    def of(
        cls,
        study: Study,
        source: Source,
        samples: Samples,
        quality: Assessment | None,
        matcher: str,
    ) -> "Rally":
        """The rally before it has templates."""
        used, is_excluded = samples.used, samples.is_excluded
        by, bands = source.cohort_columns(study, used.table)
        excluded = samples.table.assign(dataset=source.name, place=samples.place)[is_excluded]
        return cls(
            name=source.name,
            sources=(source,),
            matcher=matcher,
            identity=matcher if source.matchers() else None,
            by=by,
            bands=bands,
            labels=used.table,
            place=used.place,
            arrival=np.zeros(len(used.place), int),
            photo=used.photo,
            status=np.full(len(used.place), ENROLLED, object),
            assessment=quality,
            templates=None,
            stored=(),
            origin="",
            excluded=excluded,
        )

    def about(self, fit: "Rally | None") -> tuple[str, ...]:
        """What names its audit in the store and in Prefect."""
        return self.name, self.matcher, *([f"fitted on {fit.name}"] if fit else [])

    @property
    def dimensions(self) -> int:
        """0 where there are no embeddings."""
        return 0 if self.templates is None or self.templates.ndim < 2 else self.templates.shape[1]

    @property
    def has_embeddings(self) -> bool:
        return self.dimensions > 0

    @cached_property
    def population(self) -> Population:
        roles = self.sources[0].dataset.roles
        return replace(
            populate(self.labels, self.by, self.bands),
            is_enrolled=self.status == ENROLLED,
            is_compliant=None if self.assessment is None else compliance(self.assessment.checks),
            is_reference=read_roles(self.labels, roles) if roles else None,
            rally=self.arrival,
        )

    @cached_property
    def embedded(self) -> Embedded:
        if self.templates is None or not self.has_embeddings:
            raise InputError(
                f"{self.matcher} gives opaque templates, and transforms need embeddings."
            )
        return Embedded.of(self.templates, self.labels, self.population)

    @property
    def placeholder(self) -> np.ndarray:
        return self.embedded.placeholder if self.has_embeddings else np.full(len(self.place), -1)

    @cached_property
    def fingerprint(self) -> str:
        """Of the templates and of who they belong to. The gate is left out, as fits ignore it."""
        people = self.population
        parts = (
            people.subject_ids,
            people.subject,
            people.subject_cohort,
            people.levels,
            people.notes,
        )
        return files.fingerprint(self.origin, self.place, self.arrival, people.is_reference, *parts)

    def described(self) -> pd.DataFrame:
        """Who and where each sample is, for the files that name samples."""
        table = self.labels.reindex(
            columns=["sample", "subject", "path"], fill_value=""
        ).reset_index(drop=True)
        table.insert(
            0, "dataset", np.array([source.name for source in self.sources], object)[self.arrival]
        )
        table["photo"] = ""
        for arrival, source in enumerate(self.sources if "path" in self.labels else ()):
            rows = self.arrival == arrival
            table.loc[rows, "photo"] = source.photo_locations(table[rows])
        return table

    def repeats(self, other: "Rally") -> np.ndarray:
        """For each sample, whether the other rally has the very same photo or embedding."""
        from evenmatch.transforms.vectors import row_hashes

        is_same = pd.Series(self.photo).isin(set(other.photo) - {""}).to_numpy()
        if not (self.has_embeddings and other.has_embeddings):
            return is_same
        ours, theirs = (row_hashes(np.asarray(one.templates)) for one in (self, other))
        return is_same | np.isin(ours, theirs[other.embedded.population.is_enrolled])

    def folds(self, seed: int) -> list["Rally"]:
        """Two halves that share no subject, and each hold half of every cohort."""
        people = self.population
        order = np.lexsort(
            (np.random.default_rng(seed).random(len(people.subject_ids)), people.subject_cohort)
        )
        fold = (np.argsort(order) % 2)[people.subject]
        return [self._only(fold == half, f"{self.name}, half {half + 1}") for half in (0, 1)]

    def _only(self, rows: np.ndarray, name: str) -> "Rally":
        arrays = {
            key: getattr(self, key)[rows]
            for key in ("labels", *_ARRAYS)
            if getattr(self, key) is not None
        }
        judged = self.assessment and Assessment(
            self.assessment.checks[rows], self.assessment.quality[rows]
        )
        return replace(self, name=name, assessment=judged, **arrays)


def pooled(name: str, rallies: Sequence[Rally]) -> Rally:
    """One rally from several. A subject who returns under the same id is the same subject."""
    if len(rallies) == 1:
        return replace(rallies[0], name=name)
    if len({(one.identity, one.dimensions, one.sources[0].dataset.roles) for one in rallies}) > 1:
        raise InputError("A cumulative study needs one matcher and one protocol throughout.")
    if len({one.assessment and tuple(one.assessment.checks) for one in rallies}) > 1:
        raise InputError("A cumulative study needs the same quality checks throughout, or no gate.")

    rallies = [replace(one, arrival=one.arrival + k) for k, one in enumerate(rallies)]
    labels = pd.concat([one.labels.rename(f"{{}} of {slug(one.name)}".format) for one in rallies])
    labels.attrs = {"source": "the manifests"}
    joined: dict[str, Any] = {
        key: np.concatenate([getattr(one, key) for one in rallies])
        for key in _ARRAYS
        if getattr(rallies[0], key) is not None
    }
    if judged := [one.assessment for one in rallies if one.assessment]:
        checks = pd.concat([one.checks for one in judged])
        joined["assessment"] = Assessment(checks, np.concatenate([one.quality for one in judged]))
    return replace(
        rallies[0],
        name=name,
        sources=tuple(one.sources[0] for one in rallies),
        labels=labels.fillna(""),
        stored=tuple(location for one in rallies for location in one.stored),
        origin=files.fingerprint([one.origin for one in rallies]),
        excluded=pd.concat([one.excluded for one in rallies]),
        **joined,
    )
