"""Scoring a rally, whichever way its matcher came: embeddings, opaque templates or a score file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.inputs.comparisons import Chunk, Comparisons, same_subject, spool
from evenmatch.inputs.pairs import read_pairs
from evenmatch.matchers import Matcher
from evenmatch.scoring.listed import score_listed
from evenmatch.scoring.reductions import Scale, Scores
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.studies.rallies import Rally
from evenmatch.workers import Workers

_PAIRS_A_JOB = 2**14


def pair_list(rally: Rally) -> pd.DataFrame | None:
    """The dataset's listed pairs among the rally's samples, by their rows in the rally."""
    source = rally.sources[0]
    if not source.dataset.pairs or (manifest := source.manifest) is None:
        return None
    pairs = read_pairs(
        source.file(source.dataset.pairs), manifest, encoding=source.dataset.encoding
    )
    row = _rows_in(rally, len(manifest))
    pairs = pairs.assign(probe=row[pairs["probe"]], reference=row[pairs["reference"]])
    return pairs[(pairs["probe"] >= 0) & (pairs["reference"] >= 0)]


@dataclass(frozen=True, eq=False)
class InRally:
    """A file's comparisons among the samples that take part, by their rows and subjects there."""

    listed: Comparisons
    rally: Rally

    @property
    def names_subjects(self) -> bool:
        return self.listed.names_subjects

    @property
    def tally(self) -> Mapping[str, int]:
        return self.listed.tally

    def chunks(self) -> Iterator[Chunk]:
        return self._in_rally(self.listed.chunks())

    def failures(self) -> Iterator[Chunk]:
        return self._in_rally(self.listed.failures())

    def _in_rally(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        row, subject = _rows_in(self.rally, len(self.listed.labels)), self.rally.population.subject
        for chunk in chunks:
            chunk = chunk._replace(probe=row.take(chunk.probe), reference=row.take(chunk.reference))
            if (row < 0).any():
                is_used = (chunk.probe >= 0) & (chunk.reference >= 0)
                chunk = Chunk(*(column[is_used] for column in chunk))
            yield (
                chunk._replace(is_mated=same_subject(subject, *chunk[:2]))
                if self.names_subjects
                else chunk
            )


def score_file(rally: Rally, listed: Comparisons, points: OperatingPoints) -> Scores:
    scale = Scale.spanning(
        listed.lowest, listed.highest, are_distances=rally.sources[0].dataset.distances
    )
    return score_listed(InRally(listed, rally), rally.population, points, scale)


def score_opaque(
    rally: Rally, matcher: Matcher, points: OperatingPoints, workers: Workers
) -> Scores:
    with compare_opaque(rally, matcher, workers) as listed:
        scale = Scale.spanning(listed.lowest, listed.highest, are_distances=False)
        return score_listed(listed, rally.population, points, scale)


def compare_opaque(rally: Rally, matcher: Matcher, workers: Workers) -> Comparisons:
    """A pair with a sample that did not enrol is a failed comparison."""
    templates, is_enrolled = np.asarray(rally.templates), rally.population.is_enrolled

    def compare(pairs: np.ndarray) -> np.ndarray:
        scores, is_scored = np.full(pairs.shape[1], np.nan), is_enrolled[pairs].all(axis=0)
        scored = pairs.T[is_scored].tolist()
        scores[is_scored] = [matcher.compare(templates[i], templates[j]) for i, j in scored]
        return scores

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for probe, reference in compared_pairs(rally, np.ones_like(is_enrolled)):
            jobs = np.array_split(
                np.array([probe, reference]), len(probe) // _PAIRS_A_JOB + 1, axis=1
            )
            yield probe, reference, np.concatenate(workers.run_here(compare, jobs, "Comparing"))

    return spool(batches(), rally.labels)


def compared_pairs(rally: Rally, members: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every pair of these samples that the protocol asks for, about a million at a time."""
    people = rally.population
    if (pairs := pair_list(rally)) is not None:
        probe, reference = (pairs[side].to_numpy(np.int32) for side in ("probe", "reference"))
        is_wanted = members[probe] & members[reference]
        yield probe[is_wanted], reference[is_wanted]
        return
    rows = np.flatnonzero(members).astype(np.int32)
    is_reference = people.is_reference
    probes, references = (
        (rows, rows)
        if is_reference is None
        else (rows[~is_reference[rows]], rows[is_reference[rows]])
    )
    limits.COMPARISONS.enforce(
        len(probes) * len(references) / (1 + (is_reference is None)), rally.name
    )
    for some in np.array_split(probes, len(probes) * len(references) // 2**20 + 1):
        one, other = np.nonzero((some[:, None] < references) | (is_reference is not None))
        yield some[one], references[other]


def _rows_in(rally: Rally, manifest_rows: int) -> np.ndarray:
    row = np.full(manifest_rows, -1, np.int32)
    row[rally.place] = np.arange(len(rally.place))
    return row
