"""The main scoring pass in a store: it keeps each finished task, and the full matrix as int16."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from evenmatch.scoring.blocks import Layout
from evenmatch.scoring.kernels import INT16_MISSING, INT16_SCALE
from evenmatch.scoring.reductions import Pairs
from evenmatch.scoring.tiles import (
    Block,
    Side,
    Tally,
    reduce_block,
    tiles_of,
)
from evenmatch.storage import files
from evenmatch.storage.parts import read_part, write_part
from evenmatch.storage.store import FORMAT, PARTS
from evenmatch.workers import Workers

_TALLY = ("slots", "floors", "histogram", "moments")
_TAIL = ("probe", "reference", "score")
_LAYOUT: dict[str, Any] = {"compressors": [Crc32cCodec()], "config": {"write_empty_chunks": True}}


@dataclass(eq=False)
class TileStore:
    """A task's part is named by the content of its samples, so it fits wherever they recur."""

    location: str
    workers: Workers
    matrix_bytes: float  # the disk budget; the matrix is stored only if it fits
    facts: dict[str, Any] = field(default_factory=dict)

    def __call__(
        self, blocks: Sequence[Block], layout: Layout, *, is_retry: bool
    ) -> list[list[Tally]]:
        if not blocks:
            return []
        unit, ids = blocks[0].unit, layout.population.subject_ids
        matrix = None if is_retry else self._matrix(blocks, layout)
        sides = {id(side): side for block in blocks for side in (block.rows, block.columns)}

        def content(side: Side) -> str:
            vectors = unit[side.start : side.start + len(side)]
            return files.fingerprint(side.start, vectors, side.group, ids[side.subject], side.thin)

        contents = dict(
            zip(sides, self.workers.run_here(content, list(sides.values())), strict=True)
        )
        names = [
            files.fingerprint(contents[id(b.rows)], contents[id(b.columns)], b.slots) + ".npz"
            for b in blocks
        ]
        for stale in set(files.listing(f"{self.location}/{PARTS}")) - set(names):
            files.remove(f"{self.location}/{PARTS}/{stale}")
        shared = unit if self.workers.client is None else self._share(unit, blocks[0].tile)
        jobs = [
            (
                replace(block, unit=shared, matrix=matrix, first_column=layout.first_column),
                f"{self.location}/{PARTS}/{name}",
                is_retry,
            )
            for block, name in zip(blocks, names, strict=True)
        ]
        done = self.workers.run(_reduce_once, jobs, "Scoring")
        files.remove(f"{self.location}/{PARTS}/unit.zarr")
        self.facts |= {"tasks": len(done), "tasks_reused": sum(was_kept for _, was_kept in done)}
        if matrix is not None:
            self.facts["chunks_stored"] = matrix.nchunks_initialized
        return [tallies for tallies, _ in done]

    def _share(self, unit: np.ndarray, tile: int) -> zarr.Array:
        location, chunks = f"{self.location}/{PARTS}/unit.zarr", (tile, unit.shape[1])
        return zarr.create_array(location, data=unit, chunks=chunks, overwrite=True, **_LAYOUT)

    def _matrix(self, blocks: Sequence[Block], layout: Layout) -> zarr.Array | None:
        tile, first = blocks[0].tile, layout.first_column
        rows, columns = layout.order[: first or None], layout.order[first:]
        shape = len(rows), len(columns)
        chunks = sum(len(list(tiles_of(block))) for block in blocks)
        self.facts["matrix_bytes"] = 2 * chunks * min(tile, shape[0]) * min(tile, shape[1])
        if self.facts["matrix_bytes"] > self.matrix_bytes:
            return None
        self.facts["chunks_expected"] = chunks
        group = zarr.open_group(
            f"{self.location}/matrix.zarr", mode="a", attributes={"format": FORMAT}
        )
        for dim, samples in (("probe", rows), ("reference", columns)):
            group.create_array(dim, data=samples, dimension_names=[dim], overwrite=True, **_LAYOUT)
        if "score" not in group:
            group.create_array(
                "score",
                shape=shape,
                dtype="int16",
                chunks=(min(tile, shape[0]), min(tile, shape[1])),
                fill_value=INT16_MISSING,
                dimension_names=["probe", "reference"],
                attributes={"scale_factor": 1 / INT16_SCALE, "_FillValue": INT16_MISSING},
                **_LAYOUT,
            )
        return zarr.open_array(f"{self.location}/matrix.zarr/score").with_config(_LAYOUT["config"])


def _reduce_once(job: tuple[Block, str, bool]) -> tuple[list[Tally], bool]:
    """A kept part serves whatever its floors, since the caller checks them and may then retry."""
    block, location, is_retry = job
    if part := read_part(location):
        tallies = [_unpacked(part, variant) for variant in range(len(block.floors))]
        is_deep = all((t.floors <= block.floors[k, t.slots]).all() for k, t in enumerate(tallies))
        if (is_deep or not is_retry) and _has_its_chunks(block):
            return tallies, True
    tallies = reduce_block(block)
    arrays = {
        f"{name}{k}": getattr(tally, name) for k, tally in enumerate(tallies) for name in _TALLY
    }
    arrays |= {
        f"{name}{k}": getattr(tally.tail, name) for k, tally in enumerate(tallies) for name in _TAIL
    }
    write_part(location, arrays)
    return tallies, False


def _unpacked(part: dict[str, np.ndarray], variant: int) -> Tally:
    tail = Pairs(*(part[f"{name}{variant}"] for name in _TAIL))
    return Tally(**{name: part[f"{name}{variant}"] for name in _TALLY}, tail=tail)


def _has_its_chunks(block: Block) -> bool:
    if block.matrix is None:
        return True
    top, edge = block.rows.start, block.columns.start - block.first_column
    try:
        corners = [
            block.matrix[top + down.start, edge + across.start] for down, across in tiles_of(block)
        ]
    except ValueError:  # the checksum failed
        return False
    return INT16_MISSING not in corners
