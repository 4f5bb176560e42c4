"""A rally as one matcher sees it once it is enrolled: whole, pooled with others, or in folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import Bands, populate
from evenmatch.inputs.manifests import read_roles
from evenmatch.measures.enrolment import Assessment
from evenmatch.population import Population
from evenmatch.quality.gate import compliance
from evenmatch.scoring.embedded import Embedded
from evenmatch.storage import files
from evenmatch.studies.sources import Source

ENROLLED, EXCLUDED, UNSCORED = "enrolled", "excluded", "no scores"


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
    origin: str  # fingerprint of the templates or scores
    excluded: pd.DataFrame  # rows of the manifest that take no part

    @property
    def has_embeddings(self) -> bool:
        return self.templates is not None and self.templates.ndim == 2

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
        return is_same | np.isin(ours, theirs[other.status == ENROLLED])

    def folds(self, seed: int) -> list["Rally"]:
        """Two halves that share no subject, and each hold half of every cohort."""
        people = self.population
        order = np.lexsort(
            (np.random.default_rng(seed).random(len(people.subject_ids)), people.subject_cohort)
        )
        fold = (np.argsort(order) % 2)[people.subject]
        return [self._only(fold == half, f"{self.name}, half {half + 1}") for half in (0, 1)]

    def _only(self, rows: np.ndarray, name: str) -> "Rally":
        arrays = {key: getattr(self, key)[rows] for key in ("labels", *_ARRAYS)}
        judged = self.assessment and Assessment(
            self.assessment.checks[rows], self.assessment.quality[rows]
        )
        return replace(self, name=name, assessment=judged, **arrays)


_ARRAYS = ("place", "arrival", "photo", "status", "templates")


def pooled(name: str, rallies: Sequence[Rally]) -> Rally:
    """One rally from several. A subject who returns under the same id is the same subject."""
    if len(rallies) == 1:
        return replace(rallies[0], name=name)
    if (
        len(
            {
                (one.identity, np.shape(one.templates)[1:], one.sources[0].dataset.roles)
                for one in rallies
            }
        )
        > 1
    ):
        raise InputError(
            "A cumulative study needs one matcher and one protocol for all its rallies."
        )
    judged = [one.assessment for one in rallies if one.assessment]
    if judged and (len(judged) < len(rallies) or len({tuple(one.checks) for one in judged}) > 1):
        raise InputError(
            "A cumulative study needs the same quality checks in all its rallies, or `gate: none`."
        )
    rallies = [replace(one, arrival=one.arrival + k) for k, one in enumerate(rallies)]
    labels = pd.concat(
        [one.labels.rename(lambda row, one=one: f"{row} of {one.name}") for one in rallies]
    )
    labels.attrs = {"source": "the manifests"}
    return replace(
        rallies[0],
        name=name,
        sources=tuple(one.sources[0] for one in rallies),
        labels=labels.fillna(""),
        assessment=Assessment(
            pd.concat([one.checks for one in judged]),
            np.concatenate([one.quality for one in judged]),
        )
        if judged
        else None,
        stored=tuple(location for one in rallies for location in one.stored),
        origin=files.fingerprint([one.origin for one in rallies]),
        excluded=pd.concat([one.excluded for one in rallies]),
        **{key: np.concatenate([getattr(one, key) for one in rallies]) for key in _ARRAYS},
    )


def sample_table(rally: Rally, is_scored: np.ndarray) -> pd.DataFrame:
    """A row for each row of the manifest, in its order: the run folder's `samples.csv`."""
    people, table = rally.population, rally.described().drop(columns="photo")
    table.insert(3, "cohort", np.array(people.cohorts, object)[people.cohort])
    table["status"] = np.where(people.is_enrolled & ~is_scored, UNSCORED, rally.status)
    table["is_compliant"], table["failed_checks"], table["not_assessed"] = None, "", ""
    if rally.assessment is not None and people.is_compliant is not None:
        checks = rally.assessment.checks
        table["is_compliant"] = (people.is_compliant & people.is_enrolled).astype(object)
        for column, marks in (
            ("failed_checks", ~checks.fillna(True)),
            ("not_assessed", checks.isna()),
        ):
            kinds, kind = np.unique(marks.to_numpy(bool), axis=0, return_inverse=True)
            table[column] = np.array([";".join(checks.columns[one]) for one in kinds], object)[kind]
    excluded = rally.excluded.assign(
        status=EXCLUDED, is_compliant=None if rally.assessment is None else False
    )
    table = pd.concat(
        [
            table.assign(place=rally.place),
            excluded.reindex(columns=[*table, "place"], fill_value=""),
        ]
    )
    arrival = table["dataset"].map({source.name: k for k, source in enumerate(rally.sources)})
    return table.iloc[np.lexsort((table["place"], arrival))].drop(columns="place")
