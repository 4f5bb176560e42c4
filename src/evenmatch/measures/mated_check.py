"""Howard's mated check: another dataset's error rates, at the thresholds found on this one.

Its FMR is seldom the target there, so a change in its FNMR is no cost of a transform. The cost is
read in that dataset's own audit.
"""

from collections.abc import Collection

import numpy as np

from evenmatch.measures.intervals import ENDS, Values
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.verification import Verification
from evenmatch.measures.view import View, stack
from evenmatch.scoring.reductions import Scores


def mated_check(
    mated: Scores, thresholds: np.ndarray, names: Collection[str], resampling: Resampling
) -> Values:
    """`mated` was scored at each distinct one of `thresholds` (variant, point), lowest first."""
    wanted = np.unique(thresholds[np.isfinite(thresholds)]).tolist()
    # As the scores are held: rounded, and with distances turned.
    held = dict(zip(wanted, mated.original.threshold[0], strict=True))
    checks = [Verification(View(mated, one, 0, resampling)) for one in mated.variants.values()]

    def at(point: np.ndarray) -> Values:
        old, *new = (held.get(one, np.nan) for one in point.tolist())
        before, by_variant = checks[0].at(old), []
        for check, threshold in zip(checks, [old, *new], strict=True):
            after, kept = (
                (before, before) if check is checks[0] else map(check.at, (threshold, old))
            )
            found = after.values | after.changes(before)
            found |= {f"fmr{end}": found[f"fmr{end}"].diagonal() for end in ENDS}
            found |= {f"old_threshold_{name}": value for name, value in kept.values.items()}
            is_blank = {name: np.isnan(threshold) and found[name].dtype != bool for name in names}
            by_variant.append({n: found[n] * np.nan if is_blank[n] else found[n] for n in names})
        return stack(by_variant)

    return stack([at(point) for point in thresholds.T], axis=1)
