"""The main scoring pass in a store: it keeps each finished task, and the full matrix as int16."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from evenmatch.scoring.blocks import ScoringOrder
from evenmatch.scoring.kernels import INT16_MISSING, INT16_SCALE
from evenmatch.scoring.reductions import Pairs
from evenmatch.scoring.tiles import Block, Side, Tally, reduce_block, tiles_of
from evenmatch.storage import files
from evenmatch.storage.datasets import for_zarr
from evenmatch.storage.store import FORMAT, PARTS, code_digest
from evenmatch.workers import Workers

_ATTRIBUTES: Any = {"scale_factor": 1 / INT16_SCALE, "_FillValue": INT16_MISSING}
_ATTRIBUTES |= {"coordinates": "probe_sample reference_sample"}
_ANEW: Any = {"overwrite": True, "compressors": [Crc32cCodec()]}
_ANEW |= {"config": {"write_empty_chunks": True}}


@dataclass(eq=False)
class StoredPass:
    """A task's part is named by the content of its samples, so it fits wherever they recur."""

    location: str
    workers: Workers
    sample_ids: np.ndarray
    matrix_bytes: float  # the disk budget; the matrix is stored only if it fits
    facts: dict[str, Any] = field(default_factory=dict)

    def __call__(
        self, blocks: Sequence[Block], order: ScoringOrder, *, is_retry: bool
    ) -> list[list[Tally]]:
        if not blocks:
            return []
        unit, ids = blocks[0].unit, order.population.subject_ids
        matrix = None if is_retry else self._matrix(blocks, order)
        sides = {id(side): side for block in blocks for side in (block.rows, block.columns)}

        def content(side: Side) -> str:
            vectors = unit[side.start : side.start + len(side)]
            who = side.start, side.group, ids[side.subject]
            return files.fingerprint(code_digest(), vectors, who, side.factors)

        digests = self.workers.run_here(content, [*sides.values()])
        of = dict(zip(sides, digests, strict=True))
        names = [files.fingerprint(of[id(b.rows)], of[id(b.columns)], b.slots) for b in blocks]
        parts = f"{self.location}/{PARTS}"
        for stale in set(files.listing(parts)) - {f"{name}.npz" for name in names}:
            files.remove(f"{parts}/{stale}")
        if self.workers.client is not None:  # its workers read the vectors from the store
            chunks = blocks[0].tile, unit.shape[1]
            unit = zarr.create_array(
                for_zarr(f"{parts}/unit.zarr"), data=unit, chunks=chunks, **_ANEW
            )
        placed = (
            replace(x, unit=unit, matrix=matrix, first_column=order.first_column) for x in blocks
        )
        jobs = [(x, f"{parts}/{name}.npz", is_retry) for x, name in zip(placed, names, strict=True)]
        done = self.workers.run(_reduce_once, jobs, "Scoring")
        files.remove(f"{parts}/unit.zarr")
        self.facts |= {"tasks": len(done), "tasks_reused": sum(was_kept for _, was_kept in done)}
        if matrix is not None:
            self.facts["chunks_stored"] = matrix.nchunks_initialized
        return [tallies for tallies, _ in done]

    def _matrix(self, blocks: Sequence[Block], order: ScoringOrder) -> zarr.Array | None:
        tile, first = blocks[0].tile, order.first_column
        rows, columns = order.rows[: first or None], order.rows[first:]
        shape = len(rows), len(columns)
        chunks = sum(len(list(tiles_of(block))) for block in blocks)
        self.facts["matrix_bytes"] = 2 * chunks * min(tile, shape[0]) * min(tile, shape[1])
        if self.facts["matrix_bytes"] > self.matrix_bytes:
            return None
        self.facts["chunks_expected"] = chunks
        location = f"{self.location}/matrix.zarr"
        group = zarr.open_group(for_zarr(location), mode="a", attributes={"format": FORMAT})
        for dim, samples in (("probe", rows), ("reference", columns)):
            ids = self.sample_ids[samples].astype(np.dtypes.StringDType())
            for name, data in ((dim, samples), (f"{dim}_sample", ids)):
                group.create_array(name, data=data, dimension_names=[dim], **_ANEW)
        if "score" not in group:
            group.create_array(
                "score",
                shape=shape,
                dtype="int16",
                chunks=(min(tile, shape[0]), min(tile, shape[1])),
                fill_value=INT16_MISSING,
                dimension_names=["probe", "reference"],
                attributes=_ATTRIBUTES,
                **_ANEW,
            )
        return zarr.open_array(for_zarr(f"{location}/score")).with_config(_ANEW["config"])


def _reduce_once(job: tuple[Block, str, bool]) -> tuple[list[Tally], bool]:
    """A kept part serves whatever its floors, since the caller checks them and may then retry."""
    block, location, is_retry = job
    if part := files.read_arrays(location):
        arrays = [*part.values()]
        sevens = (arrays[start : start + 7] for start in range(0, len(arrays), 7))
        tallies = [Tally(a, b, c, d, Pairs(*tail)) for a, b, c, d, *tail in sevens]
        is_deep = all((t.floors <= block.floors[k, t.slots]).all() for k, t in enumerate(tallies))
        if (is_deep or not is_retry) and _has_its_chunks(block):
            return tallies, True
    tallies = reduce_block(block)
    flat = (array for one in tallies for array in (*one[:4], *one.tail.arrays))
    files.write_arrays(location, {str(place): array for place, array in enumerate(flat)})
    return tallies, False


def _has_its_chunks(block: Block) -> bool:
    if block.matrix is None:
        return True
    top, edge = block.rows.start, block.columns.start - block.first_column
    try:
        corners = [block.matrix[top + x.start, edge + y.start] for x, y in tiles_of(block)]
    except ValueError:  # the checksum failed
        return False
    return INT16_MISSING not in corners
