"""Decisions that are typed into a run's own `review.csv`, which each run writes anew."""

import pandas as pd

from evenmatch.catalog.plans import Plan
from evenmatch.curation.review import DECIDING, read_decisions
from evenmatch.errors import InputError
from evenmatch.runs.folder import RunFolder
from evenmatch.storage.withdrawals import real

REVIEW = "review.csv"


def refuse_unused_decisions(plan: Plan) -> None:
    if _is_in_use(plan) or not RunFolder(plan.folder).is_edited(REVIEW):
        return
    typed = read_decisions(plan.folder / REVIEW).query("decision != 'keep'")
    named = (table for source in plan.sources if (table := source.decisions()) is not None)
    used = {tuple(row) for table in named for row in table[DECIDING[1:]].values}
    if unused := len({*map(tuple, typed[DECIDING[1:]].values)} - used):
        raise InputError(
            f"{plan.folder / REVIEW} holds {unused:,} decisions that this run would not use. Name "
            "it with `--exclusions` (`exclusions` in the catalog), or clear them."
        )


def with_decisions(plan: Plan, listed: pd.DataFrame) -> pd.DataFrame:
    """The new review, under the decided rows of the one that is in use."""
    if not _is_in_use(plan):
        return listed
    decided = read_decisions(plan.folder / REVIEW)
    both = pd.concat([decided, listed], ignore_index=True)[[*dict.fromkeys([*listed, *decided])]]
    is_repeat = both.duplicated(["dataset", "finding", "sample", "other_sample"])
    return both[~is_repeat | (both.index < len(decided))].fillna("")


def _is_in_use(plan: Plan) -> bool:
    named = (location for source in plan.sources for location in source.locations("exclusions"))
    return real(str(plan.folder / REVIEW)) in map(real, named)
