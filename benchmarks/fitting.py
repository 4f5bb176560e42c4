"""What fitting a transform costs."""

from functools import partial

import numpy as np

import evenmatch as em
from harness import best_of, rally, seconds


def measure():
    def fit(method, subjects):
        return partial(em.fit, *rally(subjects, 512, images=1), by="group", method=method)

    bare = partial(np.linalg.svd, rally(600, 512)[0].astype(float), full_matrices=False)
    ours, limit = best_of(5, fit("svd", 600), bare)
    yield "svd with 1,000 shuffles, 600 x 512", ours / limit, "x the bare SVD"
    for method in ("svd", "auto", "equalize"):
        yield f"{method}, 14,000 x 512", seconds(fit(method, 14_000)), "s"
