"""Identical images, one person under two ids, and samples under a wrong id.

These are listed for review and never removed: dropping a pair for its score would hide errors.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from evenmatch.curation.placeholders import PLACEHOLDER
from evenmatch.scoring.reductions import Pairs, Scores, cell_table

IDENTICAL, TWO_IDS, WRONG_ID = "identical images", "one person under two ids", "wrong id"
_SAME_IMAGE = 0.98  # a cosine that saving a photo again keeps, and a second photo hardly reaches
_GOOD_PART, _LEAST_ERRORS = 0.2, 2
_FAR_BELOW = 6  # median absolute deviations, about four standard ones
_MOST_NAMED = 5


def find_suspects(
    scores: Scores, photos: np.ndarray, placeholders: Mapping[int, bytes]
) -> tuple[pd.DataFrame, list[str]]:
    """Each finding with its sample's `row`, the `other_row` and their score; and warnings.

    `photos` holds each sample's digest, or blanks. `placeholders` gives the rows that hold one.
    """
    held = _copies(np.array([*placeholders], int), np.array([*placeholders.values()], object))
    same = _copies(np.flatnonzero(photos != ""), photos[photos != ""])
    found = [(PLACEHOLDER, held), (IDENTICAL, same[same.probe != same.reference])]
    reductions, subject = scores.original, scores.population.subject
    threshold = next((t for t in reductions.threshold[0] if np.isfinite(t)), None)
    if threshold is None or not scores.names_subjects:
        return _table(found), []
    tail, mated = reductions.tail, reductions.mated
    pairs = max(reductions.histogram[0].sum(), 2)
    mean, mean_square = reductions.moments[0].sum(axis=0) / pairs
    deviation = np.sqrt(max(mean_square - mean**2, 0))
    # As high as chance gives once among all these pairs; a good matcher's mated pairs may be lower.
    highest = mean + deviation * np.sqrt(2 * np.log(pairs))
    by_chance = max(highest, threshold)
    typical = np.median(mated.score) if len(mated) else by_chance
    very_high = float(np.clip(typical, (threshold + by_chance) / 2, by_chance))
    high = tail[tail.score > (threshold + very_high) / 2]

    if scores.scale.is_cosine and min(very_high, highest) < _SAME_IMAGE - 0.1:
        found += [
            (IDENTICAL, _best_first(some[some.score >= _SAME_IMAGE])) for some in (tail, mated)
        ]
    strays = _strays(mated, high, len(subject), threshold, very_high)
    is_stray = np.bincount(strays.probe, minlength=len(subject)) > 0
    table = _table(
        [*found, (TWO_IDS, _two_ids(high.among(~is_stray), subject, very_high)), (WRONG_ID, strays)]
    )
    if not len(table):
        return table, []
    pair = np.sort(table[["row", "other_row"]].to_numpy(), axis=1)
    table = table[~pd.DataFrame(pair).duplicated() | (table["finding"] == WRONG_ID)]
    warnings = _warnings(scores, table, is_stray, threshold)
    return table.assign(score=scores.scale.sign * table["score"]), warnings


def _table(found: list[tuple[str, Pairs]]) -> pd.DataFrame:
    finding = np.repeat([name for name, _ in found], [len(pairs) for _, pairs in found])
    row, other, score = Pairs.join(pairs for _, pairs in found).arrays
    return pd.DataFrame({"finding": finding, "row": row, "other_row": other, "score": score})


def _best_first(pairs: Pairs) -> Pairs:
    return pairs[np.lexsort((pairs.reference, pairs.probe, -pairs.score))]


def _first_of_each(pairs: Pairs, key: np.ndarray) -> Pairs:
    return pairs[np.sort(np.unique(key, return_index=True)[1])]


def _copies(rows: np.ndarray, contents: np.ndarray) -> Pairs:
    """Each row with the first that has the same content."""
    kind, _ = pd.factorize(contents)
    return Pairs(
        rows, rows[np.unique(kind, return_index=True)[1][kind]], np.full(len(rows), np.nan)
    )


def _subject_pair(subject: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    low, high = np.sort([subject[one], subject[other]], axis=0).astype(np.int64)
    return low << 32 | high


def _two_ids(high: Pairs, subject: np.ndarray, very_high: float) -> Pairs:
    """Subjects whose samples mostly score high against each other, and very high at best."""
    high, samples = _best_first(high), np.bincount(subject)[subject]
    both = _subject_pair(subject, high.probe, high.reference)
    _, kind, times = np.unique(both, return_inverse=True, return_counts=True)
    is_mostly_high = 2 * times[kind] >= samples[high.probe] * samples[high.reference]
    is_suspect = is_mostly_high & (high.score > very_high)
    return _first_of_each(high[is_suspect], both[is_suspect])


def _strays(mated: Pairs, high: Pairs, samples: int, threshold: float, very_high: float) -> Pairs:
    """Samples that miss most of their mates: by far, or while scoring very high with a stranger."""

    def count(pairs: Pairs) -> np.ndarray:
        return np.bincount(np.append(pairs.probe, pairs.reference), minlength=samples)

    def mostly_below(score: float) -> np.ndarray:
        return 2 * count(mated[mated.score <= score]) > mates

    if not (mated.score <= threshold).any():
        return mated[:0]
    mates, typical = count(mated), np.median(mated.score)
    is_far = mostly_below(typical - _FAR_BELOW * np.median(np.abs(mated.score - typical)))
    is_stray = mostly_below(threshold) & (is_far | (count(high[high.score > very_high]) > 0))
    # Each is shown beside its best match among strangers, or failing that its best mate.
    near = [some[is_stray[some.probe] | is_stray[some.reference]] for some in (high, mated)]
    shown = Pairs.join(
        _best_first(both[is_stray[both.probe]]) for both in map(Pairs.both_ways, near)
    )
    return _first_of_each(shown, shown.probe)


def _warnings(
    scores: Scores, table: pd.DataFrame, is_stray: np.ndarray, threshold: float
) -> list[str]:
    population, reductions = scores.population, scores.original
    names, subject, cohort = population.cohorts, population.subject, population.cohort
    joined = table[table["finding"] != WRONG_ID]
    doubted = _subject_pair(subject, joined["row"].to_numpy(), joined["other_row"].to_numpy())
    cells, warnings = cell_table(len(names)), []
    kinds = {
        "false matches": reductions.tail[reductions.tail.score > threshold],
        "false non-matches": reductions.mated[reductions.mated.score <= threshold],
    }
    for kind, errors in kinds.items():
        is_suspect = is_stray[errors.probe] | is_stray[errors.reference]
        if kind == "false matches":
            is_suspect |= np.isin(_subject_pair(subject, errors.probe, errors.reference), doubted)
        cell = cells[cohort[errors.probe], cohort[errors.reference]]
        suspect, total = (
            np.bincount(x, minlength=cells.max() + 1) for x in (cell[is_suspect], cell)
        )
        marked = np.flatnonzero((suspect >= _GOOD_PART * total) & (suspect >= _LEAST_ERRORS))
        shares = [
            f"{suspect[one]:,} of {total[one]:,} for "
            + " with ".join(dict.fromkeys(names[k] for k in np.argwhere(cells == one)[0]))
            for one in sorted(marked, key=suspect.item, reverse=True)[:_MOST_NAMED]
        ]
        if len(marked) > len(shares):
            shares.append(f"and {len(marked) - len(shares)} more cells")
        if shares:
            warnings.append(
                f"Suspect samples or ids could account for many {kind}: {'; '.join(shares)}. "
                "See review.csv."
            )
    return warnings
