"""One scoring task: multiply strips of its tiles with BLAS, and reduce each while in cache."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenmatch.scoring.kernels import INT16_MISSING, add_and_scale, pack, reduce_strip
from evenmatch.scoring.reductions import BINS, Pairs

TILE = 2048
_STRIP = 512
_buffers = threading.local()

Factors = tuple[np.ndarray, np.ndarray]  # a variant's thin factor and scale, a row a sample


@dataclass(frozen=True, eq=False)
class Side:
    """Consecutive samples of the scoring order, which is by group and then by subject."""

    start: int
    group: np.ndarray
    subject: np.ndarray
    factors: Sequence[Factors | None]  # one for each variant; None for the original

    def __len__(self) -> int:
        return len(self.group)


@dataclass(frozen=True, eq=False)
class Block:
    """One task: the pairs of `rows` with `columns`, or half of them if those are the same."""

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
    """What a block gives for one variant. Its tail names samples by place in scoring order."""

    slots: np.ndarray
    floors: np.ndarray
    histogram: np.ndarray
    moments: np.ndarray
    tail: Pairs


def reduce_block(block: Block) -> list[Tally]:
    rows, columns = block.rows, block.columns
    left = block.unit[rows.start : rows.start + len(rows)]
    is_diagonal = rows.start == columns.start
    # NumPy rounds an array's product with itself differently, so a cluster must not read it twice.
    right = left if is_diagonal else block.unit[columns.start : columns.start + len(columns)]
    counters = [_Counter(block, floors) for floors in block.floors]
    for tile in tiles_of(block):
        packed = _packing_for(block, *tile)
        for down, across in _strips(*tile, is_diagonal=is_diagonal):
            shape = down.stop - down.start, across.stop - across.start
            cosines, changed = _scratch("scores", (2, *shape), np.float32)
            np.matmul(left[down], right[across].T, out=cosines)
            if packed is not None:
                pack(cosines, packed, down.start - tile[0].start, across.start - tile[1].start)
            for counter, *factors in zip(counters, rows.factors, columns.factors, strict=True):
                counter.add(
                    rescored(cosines, factors[0], factors[1], down, across, out=changed),
                    down,
                    across,
                )
        if packed is not None:
            top, edge = (
                rows.start + tile[0].start,
                columns.start + tile[1].start - block.first_column,
            )
            block.matrix[top : top + packed.shape[0], edge : edge + packed.shape[1]] = packed
    return [counter.tally() for counter in counters]


class _Counter:
    """One variant's reductions within a block, for just the slots that the block touches."""

    def __init__(self, block: Block, floors: np.ndarray) -> None:
        self.rows, self.columns = block.rows, block.columns
        self.runs = np.flatnonzero(np.diff(self.columns.group, prepend=-1, append=-1))
        groups, self.row_group = np.unique(self.rows.group, return_inverse=True)
        touched = block.slots[np.ix_(groups, self.columns.group[self.runs[:-1]])]
        self.slots, self.run_slot = np.unique(touched, return_inverse=True)
        self.floors = floors[self.slots]
        self.histogram = np.zeros((len(self.slots), BINS), np.uint32)
        self.moments = np.zeros((len(self.slots), 2))
        self.tail: list[Pairs] = []

    def add(self, scores: np.ndarray, down: slice, across: slice) -> None:
        top, edge = self.rows.start + down.start, self.columns.start + across.start
        width, kept = scores.shape[1], _scratch("kept", (scores.size,), np.int32)
        count = reduce_strip(
            scores,
            top - edge,
            self.row_group[down],
            self.rows.subject[down],
            self.columns.subject[across],
            np.clip(self.runs - across.start, 0, width),
            self.run_slot,
            self.floors.astype(np.float32),
            self.histogram,
            self.moments,
            kept,
        )
        row, column = np.divmod(kept[:count], np.int32(width))
        self.tail.append(Pairs(row + top, column + edge, scores.ravel()[kept[:count]]))

    def tally(self) -> Tally:
        return Tally(self.slots, self.floors, self.histogram, self.moments, Pairs.join(self.tail))


def rescored(
    cosines: np.ndarray,
    rows: Factors | None,
    columns: Factors | None,
    down: slice,
    across: slice,
    *,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """A variant's scores from the original's: add a thin product, and rescale."""
    if rows is None or columns is None:
        return cosines
    scores = np.matmul(rows[0][down], columns[0][across].T, out=out)
    add_and_scale(scores, cosines, rows[1][down], columns[1][across])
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
