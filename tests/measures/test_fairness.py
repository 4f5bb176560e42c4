import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenmatch.measures.fairness import gini
from evenmatch.measures.summaries import Weighting, summaries
from evenmatch.transforms.linear import clustering_index

NO_FNMR = np.full(4, np.nan)


@pytest.mark.parametrize(
    ("diagonal", "cross", "expected"),
    [
        ([11, 5, 1, 0], (0, 2), [0.9218, 22.00, 10.56, 0.9910]),
        ([9, 5, 0, 1], (0, 2), [0.9086, 18.00, 6.63, 0.9927]),
        ([13, 4, 1, 0], None, [0.9550, 12.48, 12.48, 0.9894]),
        ([5, 4, 0, 1], (0, 1), [0.8807, 10.20, 3.69, 0.9959]),
    ],
)
def test_howards_table_2(diagonal, cross, expected):
    subjects = np.array([50, 50, 49, 43])
    pairs = np.outer(subjects, subjects) - np.diag(subjects * (subjects + 1) / 2)
    errors = np.diag(diagonal)
    if cross:
        errors[cross] = errors[cross[::-1]] = 1
    found = summaries(errors / pairs, NO_FNMR, Weighting())

    digits = {"garbe": 4, "ineq": 2, "ineq_within": 2, "fdr": 4}
    assert [round(float(found[name]), places) for name, places in digits.items()] == expected


@given(st.lists(st.floats(1e-6, 1), min_size=2, max_size=12), st.integers(0, 3))
def test_gini_is_the_mean_difference(rates, blanks):
    n = len(rates)
    expected = sum(abs(x - y) for x in rates for y in rates) / (2 * n * (n - 1) * np.mean(rates))
    assert gini(np.array([np.nan] * blanks + rates)) == pytest.approx(expected, abs=1e-12)


def test_weights_bring_in_fnmr():
    fmr, fnmr = np.array([[0.004, 0.001], [0.001, 0.002]]), np.array([0.01, 0.03])
    found = summaries(fmr, fnmr, Weighting(alpha=0.5, beta=2))

    assert found["fdr"] == pytest.approx(1 - 0.5 * 0.003 - 0.5 * 0.02)
    assert found["ineq"] == pytest.approx(4**0.5 * 3**2)
    assert found["garbe_within"] == pytest.approx(0.5 / 3 + 0.5 / 2)
    assert found["max_over_geomean"] == pytest.approx(2**0.5)


def test_the_clustering_index_is_equation_1():
    rng = np.random.default_rng(0)
    cohort = rng.integers(0, 3, 40)
    components = rng.normal(size=(40, 5)) + cohort[:, None]
    within = sum(components[cohort == c].var(axis=0) * (cohort == c).sum() for c in range(3))
    assert clustering_index(components, cohort) == pytest.approx(
        1 - within / (40 * components.var(axis=0))
    )
