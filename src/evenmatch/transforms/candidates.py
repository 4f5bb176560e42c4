"""The corrections that each method chooses from, fitted in every fold and on everyone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from evenmatch.transforms import linear
from evenmatch.transforms.correction import Correction
from evenmatch.transforms.equalize import classify, equalize
from evenmatch.transforms.folds import Folds
from evenmatch.transforms.people import People

_GENTLE_DAMPING = 0.4
_DAMPINGS = (0.0, 0.2, _GENTLE_DAMPING, 0.6)
_DAMPINGS_TO_EQUALIZE = (0.2, _GENTLE_DAMPING)


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    corrections: Sequence[Correction]  # one for each fold, then the one fitted on everyone
    is_gentle: bool  # may be chosen even when its cost cannot be measured

    @property
    def correction(self) -> Correction:
        return self.corrections[-1]


@dataclass(frozen=True)
class _Recipe:
    name: str
    is_gentle: bool
    fit: Callable[[People], Correction]
    final_fit: Callable[[People], Correction] | None = None  # if not the same as in the folds


def candidates_for(
    method: str,
    folds: Folds,
    clustering: pd.DataFrame,
    target_fmr: float,
    rng: np.random.Generator,
) -> list[Candidate]:
    """No correction, then those that the method may choose from."""
    people = folds.people
    gentle_rank = min(2 * len(people.cohort_sizes), max(people.dimensions // 8, 4))
    nothing = Correction.removing(np.empty((0, people.dimensions)))
    recipes = [_Recipe("none", True, lambda _: nothing)]
    if method in ("svd", "auto"):
        recipes += _svd_recipes(clustering, gentle_rank, with_cuts=method == "auto")
    if method != "svd":
        dampings = _DAMPINGS_TO_EQUALIZE if method == "equalize" else _DAMPINGS
        recipes += _erase_recipes(people, gentle_rank, dampings)

    fits, classifiers = [], []
    for training in folds.training_sets():
        fits.append([recipe.fit(training) for recipe in recipes])
        if method == "equalize":
            classifiers.append(classify(training))
    fits.append([(recipe.final_fit or recipe.fit)(people) for recipe in recipes])
    none, *rest = (
        Candidate(recipe.name, corrections, recipe.is_gentle)
        for recipe, corrections in zip(recipes, zip(*fits, strict=True), strict=True)
    )
    if method == "equalize":
        classifiers.append(classify(people))
        # Alone, the offsets cost least on some networks and most on others: only mated pairs tell.
        rest = [
            Candidate(
                "equalize alone" if base is none else f"equalize, after {base.name}",
                equalize(folds, base.corrections, classifiers, target_fmr, rng),
                base.is_gentle and base is not none,
            )
            for base in (none, *rest)
        ]
    return [none, *rest]


def _svd_recipes(
    clustering: pd.DataFrame, gentle_rank: int, *, with_cuts: bool
) -> Iterator[_Recipe]:
    """The paper's method, and its most clustered components alone.

    A fold has fewer subjects, and its own test would remove fewer components and so hide the cost.
    Folds therefore remove as many as the final fit does.
    """
    significant = clustering[clustering["index"] > clustering["null_99"]]
    components = significant.sort_values("index", ascending=False).index.to_numpy()
    cuts = [cut for cut in (2, 4, 8, 16, 32) if with_cuts and cut < len(components)]
    for rank in (*cuts, len(components)):
        which = f"top {rank}" if rank in cuts else f"{rank} significant"
        yield _Recipe(
            f"svd, {which} components",
            rank <= gentle_rank,
            partial(linear.remove_most_clustered, rank=rank),
            partial(linear.remove_components, components=components[:rank]),
        )


def _erase_recipes(
    people: People, gentle_rank: int, dampings: tuple[float, ...]
) -> Iterator[_Recipe]:
    distinct = linear.distinct_means(people)
    for rank in sorted({min(distinct, gentle_rank), distinct}):
        for share in dampings:
            yield _Recipe(
                f"erase, {rank} directions" + (f", damping {share:.0%}" if share else ""),
                rank <= gentle_rank and share <= _GENTLE_DAMPING,
                partial(linear.erase, rank=rank, damped_share=share),
            )
