"""Score files, through the Python interface, beside pandas with score-analysis."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import CSVWriter, WriteOptions
from pyarrow.parquet import ParquetWriter

import evenmatch as em
from harness import best_of, isolated, rally


def write(path, scores, *, describes_samples):
    """All pairs of as many samples as it takes. Returns the manifest."""
    embeddings, labels = rally(int(np.sqrt(2 * scores)) + 1, 32)
    labels["sample"] = [f"img{row:06d}" for row in range(len(labels))]
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    fields = {"": "sample"} | (
        {"_subject": "subject", "_group": "group"} if describes_samples else {}
    )

    def table(top):
        i, j = np.nonzero(
            np.arange(top, min(top + 200, len(labels)))[:, None] < np.arange(len(labels))
        )
        columns = {
            side + ending: pa.array(labels[name]).take(rows)
            for side, rows in (("probe", i + top), ("reference", j))
            for ending, name in fields.items()
        }
        return pa.table(columns | {"score": (embeddings[top : top + 200] @ embeddings.T)[i, j]})

    as_csv = partial(CSVWriter, write_options=WriteOptions(quoting_style="none"))
    with (as_csv if path.suffix == ".csv" else ParquetWriter)(str(path), table(0).schema) as writer:
        for top in range(0, len(labels), 200):
            writer.write_table(table(top))
    return None if describes_samples else labels


def peer(path, labels):
    from score_analysis import Scores

    table = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)
    if labels is None:
        is_mated = (table["probe_subject"] == table["reference_subject"]).to_numpy()
        sides = table["probe_group"], table["reference_group"]
        within = [((sides[0] == g) & (sides[1] == g)).to_numpy() for g in sides[0].unique()]
    else:
        i, j = (pd.Index(labels["sample"]).get_indexer(table[s]) for s in ("probe", "reference"))
        subject, group = (labels[name].factorize()[0] for name in ("subject", "group"))
        is_mated, one, other = subject[i] == subject[j], group[i], group[j]
        within = [(one == g) & (other == g) for g in np.unique(group)]
    scores = table["score"].to_numpy()
    threshold = Scores(scores[is_mated], scores[~is_mated]).threshold_at_fpr(1e-3)
    cohorts = [Scores(scores[rows & is_mated], scores[rows & ~is_mated]) for rows in within]
    return [(one.fpr(threshold), one.fnr(threshold)) for one in cohorts]


def ours(path, labels):
    return partial(em.audit_scores, path, labels, by="group", resamples=0)


def alone(path, labels):
    return best_of(3, ours(path, labels))[0]


def measure():
    for suffix in (".parquet", ".csv"):
        with tempfile.TemporaryDirectory() as folder:
            path, small = Path(folder, f"scores{suffix}"), None
            for describes_samples, kind in ((True, "its own labels"), (False, "a manifest")):
                labels = write(path, 10**7, describes_samples=describes_samples)
                small, other = best_of(3, ours(path, labels), partial(peer, path, labels))
                yield (
                    f"10 million in {suffix}, with {kind}",
                    other / small,
                    f"x as fast; {small:.2f} s",
                )
            large, peak = isolated(alone, path, write(path, 10**8, describes_samples=False))
            yield (
                f"100 million in {suffix}",
                large / small,
                f"x the time of 10 million; {peak:.2f} GB",
            )
