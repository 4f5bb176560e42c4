"""Limits, plans, comparisons and the report, each beside the audit that it follows."""

import tempfile

import numpy as np

import evenmatch as em
from harness import best_of, rally


def measure():
    for samples, cohorts in ((2_000, 4), (20_000, 4), (20_000, 30)):
        yield from _of_rally(samples, cohorts)


def _of_rally(samples, cohorts):
    embeddings, labels = rally(samples, 512, cohorts=cohorts)
    noise = np.random.default_rng(1).standard_normal(embeddings.shape, np.float32)
    given, results = (
        {"a": embeddings, "b": embeddings + noise},
        em.audit(embeddings, labels, by="group"),
    )
    near = {name: 1.05 * float(results[name][0, 0, 0].max()) for name in ("fmr_ratio", "garbe")}

    def report():
        with tempfile.TemporaryDirectory() as folder:
            em.write_report(results, folder)

    works = {
        "compare two matchers": lambda: em.compare_matchers(given, labels, by="group"),
        "the NIST preset": lambda: em.check_limits(results, "nist-800-63a"),
        "plan for fmr_ratio": lambda: em.plan(results, {"fmr_ratio": near["fmr_ratio"]}),
        "plan for garbe": lambda: em.plan(results, {"garbe": near["garbe"]}),
        "the report": report,
    }
    audit, *times = best_of(2, lambda: em.audit(embeddings, labels, by="group"), *works.values())
    yield f"{samples:,} x 512, {cohorts} cohorts: the audit", audit, "s"
    for what, seconds in zip(works, times, strict=True):
        yield f"  {what}", seconds, "s"
