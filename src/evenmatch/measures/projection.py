"""FPIR for a gallery of another size and mix.

False matches bunch on some probes, so 1 - (1 - FMR) ** size, which spreads them evenly, is only an
upper bound. Each probe's own matches in this rally's gallery give the rest.
"""

from collections.abc import Mapping

import numpy as np

from evenmatch.errors import InputError, suggest
from evenmatch.measures.identification import by_search, search_rates
from evenmatch.measures.intervals import Values, rate, with_ends
from evenmatch.measures.view import View
from evenmatch.population import Population
from evenmatch.scoring.reductions import Pairs
from evenmatch.scoring.searches import probes_and_gallery

Gallery = int | Mapping[str, int] | None

_NAME = "projected_fpir"


def gallery_sizes(gallery: Gallery, population: Population) -> np.ndarray | None:
    """Each cohort's size in the user's gallery. One number is split in this rally's mix."""
    if gallery is None:
        return None
    if isinstance(gallery, Mapping):
        places = {name.casefold(): place for place, name in enumerate(population.cohorts)}
        sizes = np.zeros(len(places))
        for name, size in gallery.items():
            if name.casefold() not in places:
                raise InputError(
                    f"The gallery names no cohort: {name!r}. {suggest(name, population.cohorts)}"
                )
            sizes[places[name.casefold()]] = size
    else:
        subjects = population.subjects_per_cohort(population.is_enrolled)
        sizes = gallery * subjects / subjects.sum()
    if (sizes < 0).any() or not sizes.any():
        raise InputError("A gallery's sizes are counts of people, and at least one is above 0.")
    return sizes


def projected_fpir(view: View, values: Values) -> Values:
    """Measure it on as much of the rally's gallery as has the wanted mix, and go on from there."""
    if (sizes := view.gallery) is None:
        return {}
    population, is_wanted = view.population, sizes > 0
    if view.reductions.searches is None:
        most = 1 - ((1 - values["fmr_high"][:, is_wanted]) ** sizes[is_wanted]).prod(axis=1)
        return with_ends(_NAME, most * np.nan, most * np.nan, most)
    is_probe, in_gallery = (mask[view.subset] for mask in probes_and_gallery(population))
    times = rate(sizes, np.bincount(population.cohort[in_gallery], minlength=view.cohorts))
    if np.isnan(times[is_wanted]).any():  # the rally's gallery lacks a cohort
        return with_ends(_NAME, *np.full((3, view.cohorts), np.nan))
    growth = max(times[is_wanted].max(), 1)

    pairs = view.above(float(values["threshold"])).both_ways()
    pairs = pairs[is_probe[pairs.probe] & in_gallery[pairs.reference]]
    # The chance that each match's gallery sample is in the part, and so each probe's of no match.
    chance = np.nan_to_num(times / growth).clip(0, 1 - 1e-12)[population.cohort[pairs.reference]]
    is_clear = np.exp(np.bincount(pairs.probe, np.log1p(-chance), len(population)))
    causes = Pairs(pairs.probe, pairs.reference, is_clear[pairs.probe] * chance / (1 - chance))
    part = search_rates(view, by_search(view, 1 - is_clear, is_probe), causes, in_gallery)

    matches = by_search(view, np.bincount(pairs.probe, chance, len(population)), is_probe)
    mean = rate(matches.total(matches.events), matches.total(matches.trials))
    value = [_grown(*one, growth) for one in zip(part.value, mean, strict=True)]
    return with_ends(_NAME, value, part.low(), 1 - (1 - part.high()) ** growth)


def _grown(fpir: float, matches: float, growth: float) -> float:
    """FPIR in `growth` times the gallery, if the probes' rates of matching follow a gamma law."""
    from scipy.optimize import brentq  # slow to import, and seldom needed

    if not 0 < fpir < -np.expm1(-matches) * (1 - 1e-6):  # the probes do not seem to differ
        return 1 - (1 - fpir) ** growth

    def at(log_shape: float, size: float) -> float:
        return -np.expm1(-np.exp(log_shape) * np.log1p(size * matches / np.exp(log_shape)))

    return at(brentq(lambda log_shape: at(log_shape, 1) - fpir, -50, 50), growth)
