"""A fitted transform: what it does, what is known about it, and its file."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from hashlib import blake2b, sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenmatch.errors import InputError, blaming
from evenmatch.population import MATED_CHECK
from evenmatch.scoring.cosines import Rescoring
from evenmatch.storage import files
from evenmatch.transforms import archive
from evenmatch.transforms.correction import SIDES, Classifier, Correction, Offset
from evenmatch.transforms.people import Labelled
from evenmatch.transforms.vectors import as_embeddings, blocks, row_hashes, short_hashes, unit
from evenmatch.verdicts.advice import RECOMMENDED, UNDECIDED, Advice, Evidence, advise, declining
from evenmatch.verdicts.requirements import NOT_MET

NO_THRESHOLD = "It has no threshold"  # how a note begins that a later validation can make untrue
_TABLES = ("candidates", "clustering")


@dataclass(frozen=True, eq=False)
class FittingSet:
    """Salted short hashes of the fitting set: enough to know it again, and no more."""

    salt: np.ndarray
    subjects: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, samples: Labelled) -> "FittingSet":
        # The salt comes from the data, so that the same fit always writes the same bytes.
        rows = np.unique(samples.enrolled_hashes)
        salt = np.frombuffer(blake2b(rows.tobytes(), digest_size=16).digest(), np.uint8)
        blank = cls(salt, rows[:0], rows[:0])
        return cls(salt, np.sort(blank.of_ids(samples.enrolled_ids)), np.sort(blank.of_rows(rows)))

    def of_ids(self, subject_ids: Iterable[object]) -> np.ndarray:
        ids = (str(one).strip().encode(errors="surrogatepass") for one in subject_ids)
        return short_hashes(ids, self.salt.tobytes())

    def of_rows(self, hashes: np.ndarray) -> np.ndarray:
        return short_hashes(hashes.astype("<u8").reshape(-1, 1).view(np.uint8), self.salt.tobytes())


@dataclass(frozen=True, eq=False)
class Transform:
    """A correction for one matcher. Call it on embeddings to get vectors to compare."""

    method: str  # as asked for
    chosen: str  # what it came to, in plain words
    matcher: str | None
    cohorts: tuple[str, ...]
    target_fmr: float
    threshold: float  # for target_fmr, on the transformed scores; NaN if the data was too small
    fnmr_budget: float
    is_gentle: bool = field(repr=False)  # of low rank, which seldom costs much
    advice: Advice = field(repr=False)
    evidence: tuple[Evidence, ...] = field(repr=False)
    fitting_notes: tuple[str, ...] = field(repr=False)
    candidates: pd.DataFrame = field(repr=False)
    clustering: pd.DataFrame = field(repr=False)
    correction: Correction = field(repr=False)
    fitting_set: FittingSet = field(repr=False)
    validation: list[dict] = field(default_factory=list, repr=False)

    @property
    def dimensions(self) -> int:
        return self.correction.directions.shape[1]

    @property
    def rank(self) -> int:
        """How many dimensions it removes."""
        return self.correction.rank

    @property
    def fnmr_ratio(self) -> float:
        """Its cost: FNMR over the original's, at equal pooled FMR. NaN if it was not measured."""
        return self.advice.cost

    @property
    def breaches_budget(self) -> bool:
        return self.advice.budget == NOT_MET

    @property
    def is_recommended(self) -> bool:
        return self.advice.verdict == RECOMMENDED

    @property
    def notes(self) -> tuple[str, ...]:
        """The verdict with its grounds, then what else the fit had to say."""
        said = self.advice.finding(self.method)
        return f"{said.headline}. {said.detail}".strip(), *self.fitting_notes

    @property
    def fingerprint(self) -> str:
        """A hash of the mathematics alone."""
        digest = sha256()
        for name, array in archive.flatten(self.correction, "correction").items():
            digest.update(f"{name}{array.shape}".encode() + array.astype("<f8").tobytes())
        return digest.hexdigest()

    def apply(
        self, embeddings: np.ndarray, *, side: str | None = None, ignore_budget: bool = False
    ) -> np.ndarray:
        """Return vectors whose inner product is the score. Do not normalise them again.

        `equalize` treats the two sides of a comparison differently, and needs `side="probe"` or
        `"reference"`. A row that is zero or not finite becomes NaN. float32 stays float32.
        """
        self._enforce_budget(ignore_budget)
        if side not in SIDES and (side is not None or self.correction.offset is not None):
            raise InputError(f"side: {self.method} takes 'probe' or 'reference', got {side!r}.")
        embeddings = as_embeddings(embeddings, self.dimensions)
        dtype = np.float32 if embeddings.dtype == np.float32 else np.float64
        units = (unit(embeddings[block]) for block in blocks(*embeddings.shape))
        vectors = (self.correction.vectors(some, side or "probe") for some in units)
        return np.concatenate([some.astype(dtype) for some in vectors])

    __call__ = apply

    def rescoring(self, embeddings: np.ndarray, norms: np.ndarray) -> Rescoring:
        """Its scores in terms of the original cosines. Measuring needs no leave from the budget."""
        embeddings = as_embeddings(embeddings, self.dimensions)
        units = (embeddings[block] / norms[block, None] for block in blocks(*embeddings.shape))
        return Rescoring(
            *map(np.concatenate, zip(*map(self.correction.rescoring, units), strict=True))
        )

    def validated(
        self, evidence: Sequence[Evidence], records: Sequence[dict] = (), threshold: float = np.nan
    ) -> "Transform":
        """Return it with held-out results on record, and the verdict that they lead to."""
        known = self
        if evidence and self.chosen != "none":
            how: Any = {"budget": self.fnmr_budget, "is_gentle": self.is_gentle}
            known = replace(known, advice=advise(self.evidence, evidence, **how))
        if not np.isnan(threshold):
            notes = (note for note in self.fitting_notes if not note.startswith(NO_THRESHOLD))
            known = replace(known, threshold=float(threshold), fitting_notes=tuple(notes))
        validation = [*self.validation, *json.loads(json.dumps(list(records)))]
        return replace(known, evidence=(*self.evidence, *evidence), validation=validation)

    def was_fitted_on(self, subject_ids: Iterable[object]) -> np.ndarray:
        return np.isin(self.fitting_set.of_ids(subject_ids), self.fitting_set.subjects)

    def has_seen(self, embeddings: np.ndarray) -> np.ndarray:
        """For each row, whether it was in the fitting set."""
        hashes = row_hashes(as_embeddings(embeddings, self.dimensions))
        return np.isin(self.fitting_set.of_rows(hashes), self.fitting_set.rows)

    def to_onnx(self, path: str | PathLike, *, ignore_budget: bool = False) -> None:
        """Write a network from `embeddings` to `vectors`, or to `probe` and `reference`."""
        from evenmatch.transforms.export import network

        self._enforce_budget(ignore_budget)
        shown = ("chosen", "matcher", "target_fmr", "threshold", "breaches_budget", "fingerprint")
        facts = {name: str(getattr(self, name)) for name in shown}
        facts["verdict"] = self.advice.verdict
        with files.written(Path(path)) as draft:
            draft.write_bytes(network(self.correction, facts).SerializeToString())

    def save(self, path: str | PathLike) -> None:
        facts = {one.name: getattr(self, one.name) for one in fields(self)}
        arrays = archive.flatten(facts.pop("correction"), "correction")
        arrays |= archive.flatten(facts.pop("fitting_set"), "footprint")
        facts |= {name: facts[name].to_dict("list") for name in _TABLES}
        facts |= {"advice": asdict(self.advice), "evidence": list(map(asdict, self.evidence))}
        archive.save(str(path), facts | {"fingerprint": self.fingerprint}, arrays)

    def _enforce_budget(self, ignore_budget: bool) -> None:
        if self.breaches_budget and not ignore_budget:
            raise InputError(
                f"Transform '{self.chosen}' is refused, as it breaches the FNMR budget. "
                f"{self.advice.detail} Fit with method 'auto', or "
                "accept the cost with ignore_budget=True (--ignore-budget)."
            )


def load_transform(path: str | PathLike) -> Transform:
    """Read what `Transform.save` wrote. Raises InputError for any other file.

    >>> em.fit(embeddings, labels, by="group", method="svd").save("svd.npz")
    >>> em.load_transform("svd.npz").method
    'svd'
    """
    with blaming(f"{path}: cannot be read. It is not a transform file, or a damaged one"):
        facts, arrays = archive.load(Path(path))
        facts = _from_format_1(facts) if facts.pop("format_version") == 1 else facts
        fingerprint, facts["advice"] = facts.pop("fingerprint"), Advice(**facts["advice"])
        facts["evidence"] = tuple(Evidence(**one) for one in facts["evidence"])
        facts |= {name: pd.DataFrame(facts[name]) for name in _TABLES}
        facts |= {name: tuple(facts[name]) for name in ("cohorts", "fitting_notes")}
        maths = archive.under("correction", arrays)
        if offset := archive.under("correction.offset", arrays):
            classifier = Classifier(**archive.under("correction.offset.classifier", arrays))
            maths["offset"] = Offset(classifier, **offset)
        facts["fitting_set"] = FittingSet(**archive.under("footprint", arrays))
        transform = Transform(correction=Correction(**maths), **facts)
        if transform.fingerprint != fingerprint:
            raise ValueError("its numbers do not match its fingerprint")
    return transform


def _from_format_1(facts: dict) -> dict:
    """Its cost was read at other people's threshold, with no interval. Only a breach holds."""
    ratio, budget = facts.pop("fnmr_ratio"), facts["fnmr_budget"]
    del facts["is_helpful"]
    is_gentle = not facts.pop("is_risky")
    cost = [ratio, ratio if ratio > budget else np.nan, np.nan]
    measured_on = "the fit's own measure, which was not at equal FMR"
    evidence = [Evidence(measured_on, MATED_CHECK, cost=cost)]
    advice = advise(evidence, budget=budget, is_gentle=is_gentle)
    if advice.verdict == UNDECIDED:
        advice = replace(advice, why="its cost was never measured at equal FMR, so audit it anew")
    if facts["chosen"] == "none":
        advice = declining("")
    facts |= {"is_gentle": is_gentle, "advice": asdict(advice)}
    return facts | {"evidence": map(asdict, evidence)}
