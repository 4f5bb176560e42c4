"""Identical images, one person under two ids, and samples under a wrong id.

These are listed for review and never removed: dropping a pair for its score would hide errors.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenmatch.scoring.reductions import ORIGINAL, Pairs, Scores, cell_table

IDENTICAL, TWO_IDS, WRONG_ID = "identical images", "one person under two ids", "wrong id"
PLACEHOLDER = "placeholder"
_COLUMNS = ["finding", "row", "other_row", "score"]
_SAME_IMAGE = 0.98  # a cosine that saving a photo again keeps, and a second photo hardly reaches
_GOOD_PART, _LEAST_ERRORS = 0.2, 2
_FAR_BELOW = 6  # median absolute deviations, about four standard ones
_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Suspects:
    table: pd.DataFrame  # finding, the sample's row, the row to compare it with, their score
    warnings: list[str]


def find_suspects(scores: Scores, photos: np.ndarray, placeholder: np.ndarray) -> Suspects:
    """`photos` holds each sample's digest, or blanks. `placeholder` is `placeholders`' result."""
    held = np.flatnonzero(placeholder >= 0)
    unscored = _rows(PLACEHOLDER, Pairs(held, placeholder[held], np.full(len(held), np.nan)))
    found = [pd.concat([unscored, _same_file(photos)])]
    reductions, subject = scores.variants[ORIGINAL], scores.population.subject
    threshold = next((t for t in reductions.threshold[0] if np.isfinite(t)), None)
    if threshold is None or not scores.names_subjects:
        return Suspects(found[0], [])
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
        found += [_rows(IDENTICAL, some[some.score >= _SAME_IMAGE]) for some in (tail, mated)]
    strays = _strays(mated, high, len(subject), threshold, very_high)
    is_stray = np.isin(np.arange(len(subject)), strays["row"])
    found += [_two_ids(high.among(~is_stray), subject, very_high), strays]
    table = pd.concat(found, ignore_index=True).astype(
        {"row": int, "other_row": int, "score": float}
    )
    pair = np.sort(table[["row", "other_row"]].to_numpy(), axis=1)
    table = table[~pd.DataFrame(pair).duplicated() | (table["finding"] == WRONG_ID)]
    warnings = _warnings(scores, table, is_stray, threshold)
    return Suspects(table.assign(score=scores.scale.sign * table["score"]), warnings)


def _rows(finding: str, pairs: Pairs) -> pd.DataFrame:
    table = pd.DataFrame(
        dict(zip(_COLUMNS, (finding, pairs.probe, pairs.reference, pairs.score), strict=True))
    )
    return table.sort_values(["score", "row", "other_row"], ascending=[False, True, True])


def _same_file(photos: np.ndarray) -> pd.DataFrame:
    _, first, kind = np.unique(photos.astype(str), return_index=True, return_inverse=True)
    copies = np.flatnonzero((first[kind] != np.arange(len(photos))) & (photos != ""))
    return _rows(IDENTICAL, Pairs(copies, first[kind][copies], np.full(len(copies), np.nan)))


def _two_ids(high: Pairs, subject: np.ndarray, very_high: float) -> pd.DataFrame:
    """Subjects whose samples mostly score high against each other, and very high at best."""
    table = _rows(TWO_IDS, high)
    one, other = np.sort([subject[table["row"]], subject[table["other_row"]]], axis=0)
    groups, samples = table.groupby([one, other]), np.bincount(subject)
    is_mostly_high = 2 * groups["score"].transform("size") >= samples[one] * samples[other]
    return table[is_mostly_high & (groups.cumcount() == 0) & (table["score"] > very_high)]


def _strays(
    mated: Pairs, high: Pairs, samples: int, threshold: float, very_high: float
) -> pd.DataFrame:
    """Samples that miss most of their mates: by far, or while scoring very high with a stranger."""

    def count(pairs: Pairs) -> np.ndarray:
        return np.bincount(np.append(pairs.probe, pairs.reference), minlength=samples)

    def mostly_below(score: float) -> np.ndarray:
        return 2 * count(mated[mated.score <= score]) > mates

    if not len(mated):
        return _rows(WRONG_ID, mated)
    mates, typical = count(mated), np.median(mated.score)
    is_far = mostly_below(typical - _FAR_BELOW * np.median(np.abs(mated.score - typical)))
    is_stray = mostly_below(threshold) & (is_far | (count(high[high.score > very_high]) > 0))
    # Each is shown beside its best match among strangers, or failing that its best mate.
    near = [some[is_stray[some.probe] | is_stray[some.reference]] for some in (high, mated)]
    tables = [_rows(WRONG_ID, both[is_stray[both.probe]]) for both in map(Pairs.both_ways, near)]
    return pd.concat(tables).drop_duplicates("row")


def _warnings(
    scores: Scores, table: pd.DataFrame, is_stray: np.ndarray, threshold: float
) -> list[str]:
    population, reductions = scores.population, scores.variants[ORIGINAL]
    names, subject, cohort = (
        population.cohorts,
        population.subject.astype(np.int64),
        population.cohort,
    )

    def subject_pair(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.minimum(subject[one], subject[other]) << 32 | np.maximum(
            subject[one], subject[other]
        )

    joined = table[table["finding"] != WRONG_ID]
    doubted = subject_pair(joined["row"].to_numpy(), joined["other_row"].to_numpy())
    cells, warnings = cell_table(len(names)), []
    kinds = {
        "false matches": reductions.tail[reductions.tail.score > threshold],
        "false non-matches": reductions.mated[reductions.mated.score <= threshold],
    }
    for kind, errors in kinds.items() if len(table) else ():
        is_suspect = is_stray[errors.probe] | is_stray[errors.reference]
        if kind == "false matches":
            is_suspect |= np.isin(subject_pair(errors.probe, errors.reference), doubted)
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
