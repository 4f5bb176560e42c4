"""The hot loop: multiply a strip of a tile with BLAS, and reduce it while it is in cache."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenmatch import limits
from evenmatch.jit import kernel
from evenmatch.scoring.reductions import BINS, Pairs

TILE = 2048
INT16_SCALE = 32767
INT16_MISSING = -32768
_STRIP = 512
_STEP_BITS = 12
_STEPS = BINS // 2 << _STEP_BITS  # in a unit of score
_buffers = threading.local()

Thin = tuple[np.ndarray, np.ndarray]  # a variant's thin factor and scale, a row a sample


@dataclass(frozen=True, eq=False)
class Side:
    """Consecutive samples of the scoring order, which is by group and then by subject."""

    start: int
    group: np.ndarray
    subject: np.ndarray
    thin: Sequence[Thin | None]  # one for each variant; None for the original

    def __len__(self) -> int:
        return len(self.group)


@dataclass(frozen=True, eq=False)
class Block:
    """One task: the pairs of `rows` with `columns`, and only the upper half if they are the same."""

    unit: Any  # all unit vectors in scoring order: an array here, a Zarr array on a cluster
    rows: Side
    columns: Side
    slots: np.ndarray  # for two groups, where their pairs are counted
    floors: np.ndarray  # (variant, slot): the pairs that score higher are kept
    tile: int
    matrix: Any = None  # a Zarr array that receives the original's tiles
    first_column: int = 0  # the place in scoring order of the matrix's first column


@dataclass(frozen=True, eq=False)
class Tally:
    """What a block gives for one variant. Its tail names samples by their place in scoring order."""

    slots: np.ndarray
    floors: np.ndarray
    histogram: np.ndarray
    moments: np.ndarray
    tail: Pairs


def reduce_block(block: Block) -> list[Tally]:
    rows, columns = block.rows, block.columns
    left = block.unit[rows.start : rows.start + len(rows)]
    right = block.unit[columns.start : columns.start + len(columns)]
    runs = np.flatnonzero(np.diff(columns.group, prepend=-1, append=-1))
    groups, row_group = np.unique(rows.group, return_inverse=True)
    touched = block.slots[np.ix_(groups, columns.group[runs[:-1]])]
    slots, run_slot = np.unique(touched, return_inverse=True)
    floors = np.ascontiguousarray(block.floors[:, slots], np.float32)
    histograms = np.zeros((len(floors), len(slots), BINS), np.uint32)
    moments = np.zeros((len(floors), len(slots), 2))
    tails: list[list[Pairs]] = [[] for _ in floors]
    size = min(_STRIP, len(rows)) * min(block.tile, len(columns))
    buffers = _scratch("scores", (2, size), np.float32)
    kept = _scratch("kept", (size,), np.int32)
    lead = rows.start - columns.start

    for tile_rows, tile_columns in tiles_of(block):
        packed = _packing_for(block, tile_rows, tile_columns)
        for down, across in _strips(tile_rows, tile_columns, is_diagonal=lead == 0):
            height, width = down.stop - down.start, across.stop - across.start
            cosines, changed = (b[: height * width].reshape(height, width) for b in buffers)
            np.matmul(left[down], right[across].T, out=cosines)
            if packed is not None:
                top, edge = down.start - tile_rows.start, across.start - tile_columns.start
                _pack(cosines, packed, top, edge)
            for variant, thin in enumerate(zip(rows.thin, columns.thin, strict=True)):
                scores = rescored(cosines, thin[0], thin[1], down, across, out=changed)
                count = _reduce(
                    scores,
                    down.start - across.start if lead == 0 else -height,
                    row_group[down],
                    rows.subject[down],
                    columns.subject[across],
                    np.clip(runs - across.start, 0, width),
                    run_slot.reshape(touched.shape),
                    floors[variant],
                    histograms[variant],
                    moments[variant],
                    kept,
                )
                i, j = np.divmod(kept[:count], np.int32(width))
                i, j = i + (rows.start + down.start), j + (columns.start + across.start)
                tails[variant].append(Pairs(i, j, scores.ravel()[kept[:count]]))
        if packed is not None:
            top, edge = rows.start + tile_rows.start, columns.start + tile_columns.start
            edge -= block.first_column
            block.matrix[top : top + packed.shape[0], edge : edge + packed.shape[1]] = packed
        limits.KEPT_PAIRS.enforce(sum(map(len, tails[0])), "Non-mated pairs")
    return [
        Tally(
            slots,
            block.floors[variant, slots],
            histograms[variant],
            moments[variant],
            Pairs.join(tail),
        )
        for variant, tail in enumerate(tails)
    ]


def rescored(
    cosines: np.ndarray,
    rows: Thin | None,
    columns: Thin | None,
    down: slice,
    across: slice,
    *,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """A variant's scores from the original's: add a thin product, and rescale."""
    if rows is None or columns is None:
        return cosines
    scores = np.matmul(rows[0][down], columns[0][across].T, out=out)
    _add_and_scale(scores, cosines, rows[1][down], columns[1][across])
    return scores


def tiles_of(block: Block) -> Iterator[tuple[slice, slice]]:
    is_diagonal = block.rows.start == block.columns.start
    for top in range(0, len(block.rows), block.tile):
        for edge in range(top if is_diagonal else 0, len(block.columns), block.tile):
            yield (
                slice(top, min(top + block.tile, len(block.rows))),
                slice(edge, min(edge + block.tile, len(block.columns))),
            )


def _strips(rows: slice, columns: slice, *, is_diagonal: bool) -> Iterator[tuple[slice, slice]]:
    for top in range(rows.start, rows.stop, _STRIP):
        edge = max(top, columns.start) if is_diagonal else columns.start
        yield slice(top, min(top + _STRIP, rows.stop)), slice(edge, columns.stop)


def _packing_for(block: Block, rows: slice, columns: slice) -> np.ndarray | None:
    if block.matrix is None:
        return None
    shape = rows.stop - rows.start, columns.stop - columns.start
    packed = _scratch("packed", shape, np.int16)
    if block.rows.start + rows.start == block.columns.start + columns.start:
        packed.fill(INT16_MISSING)
    return packed


def _scratch(name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """The thread's own buffer. Fresh memory for each task would cost page faults."""
    size, held = math.prod(shape), vars(_buffers)
    if name not in held or len(held[name]) < size:
        held[name] = np.empty(size, dtype)
    return np.reshape(held[name][:size], shape)


@kernel
def _reduce(
    scores: np.ndarray,
    lead: int,
    row_group: np.ndarray,
    row_subject: np.ndarray,
    column_subject: np.ndarray,
    runs: np.ndarray,
    run_slot: np.ndarray,
    floors: np.ndarray,
    histograms: np.ndarray,
    moments: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Count the non-mated scores right of column `row + lead`, and list those above their floor."""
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
        bins[k] = min(
            max(np.int32((steps >> _STEP_BITS) + BINS // 2), np.int32(0)), np.int32(BINS - 1)
        )
    moments[0] += total / _STEPS
    moments[1] += squares / _STEPS**2
    for k in range(len(scores)):
        histogram[bins[k]] += np.uint32(1)
        if scores[k] > floor:
            kept[count] = offset + k
            count += 1
    return count


@kernel
def _add_and_scale(
    scores: np.ndarray, cosines: np.ndarray, row_scale: np.ndarray, column_scale: np.ndarray
) -> None:
    for row in range(len(scores)):
        changed, original, factor = scores[row], cosines[row], row_scale[row]
        for k in range(len(changed)):
            changed[k] = (changed[k] + original[k]) * (factor * column_scale[k])


@kernel
def _pack(cosines: np.ndarray, packed: np.ndarray, top: int, edge: int) -> None:
    most = np.float32(INT16_SCALE)
    for row in range(len(cosines)):
        scores, out = cosines[row], packed[top + row, edge:]
        for k in range(len(scores)):
            out[k] = min(max(np.int32(np.rint(scores[k] * most)), np.int32(-most)), np.int32(most))
