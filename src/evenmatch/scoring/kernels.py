"""The hot loops over a strip of float32 scores."""

import numpy as np

from evenmatch.jit import kernel
from evenmatch.scoring.reductions import BINS

INT16_SCALE, INT16_MISSING = 32767, -32768
_STEP_BITS = 12
_STEPS = BINS // 2 << _STEP_BITS  # in a unit of score


@kernel
def reduce_strip(
    scores: np.ndarray, lead: int, rows: tuple, columns: tuple, counting: tuple, kept: np.ndarray
) -> int:
    """Count the non-mated scores right of column `row + lead`, and list those above their floor."""
    (row_group, row_subject), (column_subject, runs) = rows, columns
    run_slot, floors, histograms, moments = counting
    height, width = scores.shape
    bins = np.empty(width, np.uint16)
    count = 0
    for run in range(len(runs) - 1):
        start, stop = runs[run], runs[run + 1]
        if start == stop:
            continue
        subjects = column_subject[start:stop]
        for row in range(height):
            first = max(start, row + lead + 1)
            slot = run_slot[row_group[row], run]
            mates = start + np.searchsorted(subjects, row_subject[row])
            after = mates
            while after < stop and column_subject[after] == row_subject[row]:
                after += 1
            for a, b in ((first, mates), (max(first, after), stop)):
                if a < b:
                    count = _reduce_run(
                        scores[row, a:b], row * width + a, floors[slot],
                        histograms[slot], moments[slot], bins, kept, count,
                    )  # fmt: skip
    return count


@kernel
def _reduce_run(
    scores: np.ndarray,
    offset: int,
    floor: float,
    histogram: np.ndarray,
    moments: np.ndarray,
    bins: np.ndarray,
    kept: np.ndarray,
    count: int,
) -> int:
    # Two loops, because the first vectorises and the second cannot.
    # Whole numbers sum to the same in any order, so the moments do not depend on the compiler.
    total = squares = np.int64(0)
    for k in range(len(scores)):
        steps = np.int32(np.rint(scores[k] * np.float32(_STEPS)))
        total += steps
        squares += np.int64(steps) * np.int64(steps)
        place = np.int32((steps >> _STEP_BITS) + BINS // 2)
        bins[k] = min(max(place, np.int32(0)), np.int32(BINS - 1))
    moments[0] += total / _STEPS
    moments[1] += squares / _STEPS**2
    for k in range(len(scores)):
        histogram[bins[k]] += np.uint32(1)
        if scores[k] > floor:
            kept[count] = offset + k
            count += 1
    return count


@kernel
def add_and_scale(
    scores: np.ndarray, cosines: np.ndarray, row_scale: np.ndarray, column_scale: np.ndarray
) -> None:
    for row in range(len(scores)):
        changed, original, factor = scores[row], cosines[row], row_scale[row]
        for k in range(len(changed)):
            changed[k] = (changed[k] + original[k]) * (factor * column_scale[k])


@kernel
def pack(cosines: np.ndarray, packed: np.ndarray, top: int, edge: int) -> None:
    most = np.float32(INT16_SCALE)
    for row in range(len(cosines)):
        scores, out = cosines[row], packed[top + row, edge:]
        for k in range(len(scores)):
            out[k] = min(max(np.int32(np.rint(scores[k] * most)), np.int32(-most)), np.int32(most))
