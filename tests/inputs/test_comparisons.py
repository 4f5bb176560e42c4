import math
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenmatch.errors import InputError
from evenmatch.inputs.comparisons import TALLY, spool

LABELS = pd.DataFrame({"subject": list("aabbbcde")})
SAMPLE = st.integers(0, len(LABELS) - 1)
ROWS = st.lists(st.tuples(SAMPLE, SAMPLE, st.floats(-5, 5) | st.just(math.nan)), max_size=80)


def by_the_rules(rows):
    tally, kept, seen = dict.fromkeys(TALLY, 0) | {"rows read": len(rows)}, [], set()
    for probe, reference, score in rows:
        if probe == reference:
            tally["self pairs dropped"] += 1
            continue
        if math.isnan(score):
            tally["failed comparisons"] += 1
            continue
        if (probe, reference) in seen:
            tally["repeats dropped"] += 1
        elif (reference, probe) in seen:
            tally["other-order repeats dropped"] += 1
        else:
            is_mated = LABELS["subject"][probe] == LABELS["subject"][reference]
            kept.append((probe, reference, score, is_mated))
        seen.add((probe, reference))
    return tally, sorted(kept)


def batches_of(rows, size):
    for start in range(0, len(rows), size):
        yield tuple(map(np.array, zip(*rows[start : start + size], strict=True)))


@pytest.mark.parametrize("tabled", [0, 4, 8], ids=["buckets", "both", "table"])
@given(rows=ROWS, size=st.integers(1, 30))
def test_the_rules_hold_however_rows_are_batched(tabled, rows, size):
    rows = [*rows, (0, 7, 1.0)]
    tally, kept = by_the_rules(rows)
    with (
        patch.multiple("evenmatch.inputs.comparisons", _TABLED_SAMPLES=tabled, CHUNK_ROWS=7),
        spool(batches_of(rows, size), LABELS) as comparisons,
    ):
        assert comparisons.tally == tally
        for _ in range(2):
            chunks = comparisons.chunks()
            assert sorted(row for chunk in chunks for row in zip(*chunk, strict=True)) == kept
        scores = [row[2] for row in kept]
        assert (comparisons.lowest, comparisons.highest) == (min(scores), max(scores))


def test_samples_on_both_sides_of_the_tables_edge():
    labels = pd.DataFrame({"subject": np.arange(70_000)})
    pairs = [(65_534, 65_535), (65_535, 65_536), (69_999, 0)]
    rows = [(*pair, 0.5) for pair in pairs] + [(*pair[::-1], 0.25) for pair in pairs]
    with spool(batches_of(rows, 4), labels) as comparisons:
        assert comparisons.tally["other-order repeats dropped"] == 3
        assert np.concatenate([chunk.score for chunk in comparisons.chunks()]).tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 0, math.inf), (1, 2, -math.inf)], "rows 1 and 2 of labels: the score is infinite"),
        ([(0, 8, 0.5)], "a row that labels lacks"),
        ([(-1, 2, 0.5)], "a row that labels lacks"),
        ([(0, 0, 1.0), (0, 1, math.nan)], "no score that counts: 2 rows read"),
    ],
)
def test_unusable_scores_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        spool(batches_of(rows, 5), LABELS)
