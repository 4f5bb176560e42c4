"""Scores of chosen pairs in float64, which decide every count."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evenmatch.jit import kernel
from evenmatch.scoring.reductions import Pairs
from evenmatch.workers import Workers

_GRID = 2.0**40
_PAIRS_A_JOB = 2**15
_ROWS_A_JOB = 4096


class Rescoring(NamedTuple):
    """score[i, j] = (cosine[i, j] + left[i] @ right[j]) * scale[i] * scale[j], in float64.

    A tile of transformed scores then costs a thin product on top of the original tile.
    """

    left: np.ndarray
    right: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True, eq=False)
class Cosines:
    embeddings: np.ndarray
    norms: np.ndarray
    rescoring: Rescoring | None = None
    workers: Workers = field(default_factory=Workers)

    def of(self, probe: np.ndarray, reference: np.ndarray) -> Pairs:
        return Pairs(probe, reference, self.scores(probe, reference))

    def scores(self, probe: np.ndarray, reference: np.ndarray) -> np.ndarray:
        exact = np.empty(len(probe))

        def score(start: int) -> None:
            rows = probe[start : start + _PAIRS_A_JOB], reference[start : start + _PAIRS_A_JOB]
            scores = dots_of(self.embeddings, self.embeddings, *rows)
            scores /= self.norms[rows[0]] * self.norms[rows[1]]
            if (change := self.rescoring) is not None:
                scores += dots_of(change.left, change.right, *rows)
                scores *= change.scale[rows[0]] * change.scale[rows[1]]
            exact[start : start + _PAIRS_A_JOB] = on_grid(scores)

        self.workers.run_here(score, range(0, len(probe), _PAIRS_A_JOB))
        return exact

    def distances(self, probe: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Euclidean, between the embeddings as they were given."""
        parts = np.array_split(np.array([probe, reference]), len(probe) // _PAIRS_A_JOB + 1, axis=1)
        found = self.workers.run_here(lambda rows: _distances(self.embeddings, *rows), parts)
        return np.concatenate(found)

    def unit(self, rows: np.ndarray) -> np.ndarray:
        """The rows at unit length, in float32."""
        unit = np.empty((len(rows), self.embeddings.shape[1]), np.float32)

        def gather(start: int) -> None:
            part = slice(start, start + _ROWS_A_JOB)
            _gather_unit(self.embeddings, self.norms, rows[part], unit[part])

        self.workers.run_here(gather, range(0, len(rows), _ROWS_A_JOB))
        return unit

    def float32_error(self, rows: np.ndarray) -> float:
        """A bound on how far a float32 tile's score can lie from the float64 one."""
        terms, size = self.embeddings.shape[1] + 16, 1.0
        if (change := self.rescoring) is not None:
            left, right = (
                np.linalg.norm(x[rows], axis=1).max() for x in (change.left, change.right)
            )
            terms += (change.left.shape[1] + 16) * left * right
            size = float(change.scale[rows].max()) ** 2
        return float(terms * size * 2.0**-24)


def on_grid(scores: np.ndarray) -> np.ndarray:
    """Round up to steps of 1e-12, so that rounding noise does not split scores that are equal."""
    return np.ceil(scores * _GRID - 0.01) / _GRID + 0.0


@kernel
def dots_of(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, others: np.ndarray
) -> np.ndarray:
    dots = np.empty(len(rows))
    for pair in range(len(rows)):
        one, other = left[rows[pair]], right[others[pair]]
        total = 0.0
        for k in range(len(one)):
            total += np.float64(one[k]) * np.float64(other[k])
        dots[pair] = total
    return dots


@kernel
def _distances(vectors: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.empty(len(rows))
    for pair in range(len(rows)):
        one, other, total = vectors[rows[pair]], vectors[others[pair]], 0.0
        for k in range(len(one)):
            total += (np.float64(one[k]) - np.float64(other[k])) ** 2
        squares[pair] = total
    return np.sqrt(squares)


@kernel
def _gather_unit(vectors: np.ndarray, norms: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(rows)):
        vector, factor, unit = vectors[rows[place]], 1 / norms[rows[place]], out[place]
        for k in range(len(vector)):
            unit[k] = vector[k] * factor
