"""Scores of chosen pairs, for other tools."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evenmatch.inputs.comparisons import Chunk, same_subject
from evenmatch.inputs.exports import write_scores
from evenmatch.scoring.reductions import ORIGINAL, Pairs
from evenmatch.studies.scoring import InRally, compare_opaque, compared_pairs
from evenmatch_tasks.auditing import Audit
from evenmatch_tasks.session import Session, stage


@dataclass(frozen=True)
class Export:
    path: Path
    pairs: str  # all, mated, or errors: the false matches and false non-matches


@stage("export")
def export(session: Session, audit: Audit, wanted: Export) -> None:
    """Write the original's scores, on their own scale."""
    rally, scores = audit.rally, audit.scores
    reductions = scores.variants[ORIGINAL]

    def chunk(pairs: Pairs, is_mated: np.ndarray | bool) -> Chunk:
        return Chunk(
            pairs.probe,
            pairs.reference,
            scores.scale.sign * pairs.score,
            np.full(len(pairs), is_mated),
        )

    def chunks() -> Iterator[Chunk]:
        mated, tail, threshold = reductions.mated, reductions.tail, reductions.threshold[0, 0]
        if wanted.pairs == "mated":
            yield chunk(mated, True)
        elif wanted.pairs == "errors":
            errors = tail[tail.score > threshold]
            exact = audit.variants.get(ORIGINAL)
            yield chunk(exact.of(errors.probe, errors.reference) if exact else errors, False)
            yield chunk(mated[mated.score <= threshold], True)
        elif rally.has_embeddings:
            cosines = audit.variants[ORIGINAL]
            for pairs in compared_pairs(rally, rally.embedded.population.is_enrolled):
                yield chunk(cosines.of(*pairs), same_subject(rally.population.subject, *pairs))
        elif rally.templates is not None:
            with compare_opaque(rally, session.matcher(rally.matcher), session.workers) as listed:
                yield from listed.chunks()
        else:
            yield from InRally(session.score_file(rally.sources[0], rally.matcher), rally).chunks()

    write_scores(wanted.path, rally.labels, chunks(), by=rally.by)
