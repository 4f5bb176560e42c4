import pytest

import evenmatch as em
from evenmatch.transforms import METHODS
from oracle import people


@pytest.fixture(scope="session")
def rallies():
    """Two sets of different people from the same three cohorts, with two samples a subject."""
    embeddings, labels = people(0, cohorts=(200, 200, 200), images=2, dimensions=32, pull=0.6)
    is_first = (labels.index // 2) % 3 > 0
    return [
        (embeddings[rows], labels[rows].reset_index(drop=True)) for rows in (is_first, ~is_first)
    ]


@pytest.fixture(scope="session")
def fitted(rallies):
    def fit(method):
        # Without mated pairs `equalize` erases first, and so has every part that a transform can.
        rows = slice(None, None, 2 if method == "equalize" else 1)
        embeddings, labels = (part[rows] for part in rallies[0])
        return em.fit(embeddings, labels, by="group", method=method, fnmr_budget=100, matcher="net")

    return {method: fit(method) for method in METHODS}


@pytest.fixture(params=METHODS)
def transform(request, fitted):
    return fitted[request.param]
