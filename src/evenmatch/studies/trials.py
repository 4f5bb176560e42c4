"""Which rally a transform is fitted on, and which it is then judged on."""

from collections.abc import Mapping
from dataclasses import dataclass

from evenmatch.roles import AUDIT, FOLD, HELD_OUT, SAME_SET
from evenmatch.studies.catalog import Study
from evenmatch.studies.rallies import Rally


@dataclass(frozen=True, eq=False)
class Trial:
    fit: Rally | None
    judged: list[tuple[Rally, str]]  # each with its role
    mated: Rally | None


def trials_of(study: Study, rallies: Mapping[str, Rally]) -> list[Trial]:
    """Fit on the named rally, or on each. A lone rally is also split into two halves."""
    mated = rallies.get(study.mated or "")
    audited = [rally for rally in rallies.values() if rally is not mated]
    if not study.fitted_methods:
        return [Trial(None, [(rally, AUDIT) for rally in audited], mated)]
    trials = [
        Trial(
            fit,
            [(fit, SAME_SET), *((other, HELD_OUT) for other in audited if other is not fit)],
            mated,
        )
        for fit in ([rallies[study.fit]] if study.fit else audited)
    ]
    if len(audited) == 1:
        halves = audited[0].folds(study.seed)
        trials += [Trial(fit, [(other, FOLD)], mated) for fit, other in (halves, halves[::-1])]
    return trials
