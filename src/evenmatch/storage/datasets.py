"""Each stage's output, described once, and the one way that a Dataset goes to Zarr and back."""

from typing import Any

import numpy as np
import xarray as xr
from zarr.codecs import Crc32cCodec

from evenmatch.storage.store import FORMAT, refuse_newer

_CHUNK_BYTES = 2**25

Description = dict[str, tuple[str, type, str]]  # name: dims, dtype, meaning


def _pairs(name: str, meaning: str) -> Description:
    return {
        f"{name}_count": ("variant", np.int64, f"how many of the {meaning} belong to each variant"),
        f"{name}_rows": (f"side {name}", np.int32, f"the two samples of the {meaning}"),
        f"{name}_score": (name, np.float64, f"scores of the {meaning}"),
    }


STAGES: dict[str, Description] = {
    "samples": {
        "row": ("sample", np.int64, "the row's number in the manifest, as the user sees it"),
        "place": ("sample", np.int64, "the row's position among the manifest's"),
        "is_excluded": ("sample", bool, "the exclusions file leaves the sample out"),
        "photo": ("sample", object, "digest of the photo's content; blank if there is none"),
        "column": ("column", object, "the manifest's columns"),
        "cell": ("sample column", object, "the manifest's text"),
    },
    "quality": {
        "check": ("check", object, "the gate's checks"),
        "verdict": ("sample check", np.int8, "1 passed, 0 failed, -1 not assessed"),
        "quality": ("sample", np.float64, "orders the samples from worst to best"),
        "measure": ("measure", object, "the quality measures"),
        "value": ("sample measure", np.float64, "native value; NaN if not assessed"),
    },
    "embeddings": {
        "status": ("sample", object, "`enrolled`, or why not"),
        "embedding": ("sample dimension", np.floating, "NaN where the sample did not enrol"),
        "template": ("sample", object, "an opaque template, in hexadecimal"),
    },
    "scores": {
        "subject": ("sample", np.int32, "index of the sample's subject"),
        "subject_ids": ("person", object, "the subjects"),
        "subject_cohort": ("person", np.int32, "index of the subject's cohort"),
        "is_enrolled": ("sample", bool, "the sample was compared"),
        "is_compliant": ("sample", bool, "the sample passed the gate"),
        "is_reference": ("sample", bool, "the sample is a reference, and not a probe"),
        "comparisons": ("subset person cohort", np.int64, "non-mated comparisons in a pair list"),
        "probe_comparisons": ("subset person cohort", np.int64, "those made as the probe"),
        "failed": ("subset kind person", np.int64, "listed comparisons with no score"),
        "failed_to_enrol": ("sample", bool, "the sample has no template"),
        "fold_accuracy": ("variant fold", np.float64, "accuracy on each fold of a pair list"),
        "histogram": ("variant subset cell bin", np.int64, "non-mated scores by pair of cohorts"),
        "moments": ("variant subset cell power", np.float64, "their sum, and sum of squares"),
        "floor": ("variant subset", np.float64, "the tail lacks no pair above this score"),
        "threshold": ("variant subset point", np.float64, "pooled threshold"),
        "cohort_threshold": ("variant subset point cohort", np.float64, "each cohort's own"),
        **_pairs("mated", "mated pairs"),
        **_pairs("tail", "highest non-mated pairs"),
        **_pairs("spots", "random within-cohort pairs"),
        "candidate": ("variant subset sample rank", np.int32, "best non-mated candidates"),
        "candidate_score": ("variant subset sample rank", np.float64, "their scores"),
        "mate_score": ("variant subset sample", np.float64, "score of the probe's mate"),
        "outranked_by": ("variant subset sample", np.int32, "candidates at or above the mate"),
    },
}


def save_stage(
    stage: str, location: str, arrays: dict[str, Any], attrs: dict[str, Any] | None = None
) -> None:
    """Store the arrays that are not None under the stage's description."""
    variables = {}
    for name, array in arrays.items():
        dims, dtype, meaning = STAGES[stage][name]
        if array is not None:
            values = np.asarray(array, None if dtype is np.floating else dtype)
            variables[name] = (dims.split(), values, {"long_name": meaning})
    save(xr.Dataset(variables, attrs=attrs), f"{location}/{stage}.zarr")


def load_stage(stage: str, location: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    dataset = load(f"{location}/{stage}.zarr")
    return {str(name): array.values for name, array in dataset.variables.items()}, dataset.attrs


def save(dataset: xr.Dataset, location: str) -> None:
    """No compression, which gains little here, but a checksum: altered bytes would read as data."""
    encoding = {}
    for name, array in dataset.variables.items():
        chunks = [max(size, 1) for size in array.shape]
        if chunks:
            longest = int(np.argmax(chunks))
            chunks[longest] = -(-chunks[longest] // (array.nbytes // _CHUNK_BYTES + 1))
        encoding[name] = {"compressors": [Crc32cCodec()], "chunks": tuple(chunks)}
    dataset.assign_attrs(format=FORMAT).to_zarr(
        location, mode="w", encoding=encoding, consolidated=False, write_empty_chunks=True
    )


def load(location: str) -> xr.Dataset:
    with xr.open_dataset(location, engine="zarr", consolidated=False) as stored:
        refuse_newer(stored.attrs, location)
        dataset = stored.load().drop_encoding()
    texts = {name: a.astype(object) for name, a in dataset.variables.items() if a.dtype.kind == "T"}
    return dataset.assign(texts)
