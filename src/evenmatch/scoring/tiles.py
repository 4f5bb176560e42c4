"""One scoring task: multiply strips of its tiles with BLAS, and reduce each while in cache."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evenmatch.scoring.kernels import INT16_MISSING, add_and_scale, pack, reduce_strip
from evenmatch.scoring.reductions import BINS, Pairs

TILE = 2048
_STRIP = 512
_buffers = threading.local()


class Factors(NamedTuple):
    """One side of a variant's `Rescoring`, in float32."""

    vectors: np.ndarray
    scale: np.ndarray

    def of(self, rows: slice) -> "Factors":
        return Factors(self.vectors[rows], self.scale[rows])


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


class Tally(NamedTuple):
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
            for counter, own, other in zip(counters, rows.factors, columns.factors, strict=True):
                both = own and other and (own.of(down), other.of(across))
                counter.add(rescored(cosines, *both, changed) if both else cosines, down, across)
        if packed is not None:
            top = rows.start + tile[0].start
            edge = columns.start + tile[1].start - block.first_column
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
        rows = self.row_group[down], self.rows.subject[down]
        columns = self.columns.subject[across], np.clip(self.runs - across.start, 0, width)
        counting = self.run_slot, self.floors.astype(np.float32), self.histogram, self.moments
        count = reduce_strip(scores, top - edge, rows, columns, counting, kept)
        row, column = np.divmod(kept[:count], np.int32(width))
        self.tail.append(Pairs(row + top, column + edge, scores.ravel()[kept[:count]]))

    def tally(self) -> Tally:
        return Tally(self.slots, self.floors, self.histogram, self.moments, Pairs.join(self.tail))


def rescored(cosines: np.ndarray, rows: Factors, columns: Factors, out: Any = None) -> np.ndarray:
    """A variant's scores from the original's: add a thin product, and rescale."""
    scores = np.matmul(rows.vectors, columns.vectors.T, out=out)
    add_and_scale(scores, cosines, rows.scale, columns.scale)
    return scores


def tiles_of(block: Block) -> Iterator[tuple[slice, slice]]:
    is_diagonal = block.rows.start == block.columns.start
    for top in range(0, len(block.rows), block.tile):
        for edge in range(top if is_diagonal else 0, len(block.columns), block.tile):
            down = slice(top, min(top + block.tile, len(block.rows)))
            yield down, slice(edge, min(edge + block.tile, len(block.columns)))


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
