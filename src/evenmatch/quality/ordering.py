"""One order of the samples from worst to best, for discarding the worst first."""

import numpy as np
import pandas as pd

from evenmatch.quality.gate import Gate, left_out


def by_margin(gate: Gate, measures: pd.DataFrame) -> np.ndarray:
    """How far each sample lies inside its tightest check, in that measure's standard deviations."""
    margins = {}
    for name, check in gate.checks.items():
        values = measures[check.measure]
        margins[name] = np.minimum(values - check.min, check.max - values) / (values.std() or 1)
    table = pd.DataFrame(margins)
    return table.drop(columns=left_out(table)).fillna(-np.inf).min(axis=1).to_numpy(float)


def by_failures(checks: pd.DataFrame) -> np.ndarray:
    """For another tool's verdicts: the more checks a sample does not pass, the worse."""
    return checks.to_numpy(bool, na_value=False).sum(axis=1).astype(float)
