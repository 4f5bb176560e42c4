"""All pairs of embeddings, through the Python interface."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import evenmatch as em
from evenmatch.inputs.cohorts import populate
from evenmatch.scoring.embedded import score_embeddings, variants_of
from evenmatch.scoring.stored_pass import StoredPass
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.workers import Workers
from harness import best_of, cluster, isolated, rally, seconds, sgemm

MORPH = 53_231
CASES = {
    "53,231 x 512": ((MORPH, 512), {}, {}),
    "53,231 x 128": ((MORPH, 128), {}, {}),
    "20,000 x 4,096": ((20_000, 4096), {}, {}),
    "5,000 x 512": ((5000, 512), {}, {}),
    "53,231 x 512, 2 cohorts, one image a subject": ((MORPH, 512), {"cohorts": 2, "images": 1}, {}),
    "53,231 x 512, 30 cohorts": ((MORPH, 512), {"cohorts": 30}, {}),
    "53,231 x 512, 300 images a subject": ((MORPH, 512), {"images": 300}, {}),
    "53,231 x 512, FMR 1e-2": ((MORPH, 512), {}, {"target_fmr": 1e-2}),
    "53,231 x 512, FMR 1e-6": ((MORPH, 512), {}, {"target_fmr": 1e-6}),
    "200,000 x 512": ((200_000, 512), {}, {}),
}


def audit(embeddings, labels, **options):
    return partial(em.audit, embeddings, labels, by="group", resamples=0, **options)


def against_sgemm(shape, data, options):
    audit(*rally(3000, 8))()
    embeddings, labels = rally(*shape, **data)
    rounds = 1 if shape[0] > MORPH else 2
    return best_of(rounds, audit(embeddings, labels, **options), partial(sgemm, embeddings))


def against_peer():
    from score_analysis import embedding_distances

    embeddings, labels = rally(20_000, 512)
    subject = labels["subject"].factorize()[0]

    def peer():
        embedding_distances(embeddings, subject, "cosine", neg_limit=0.002).threshold_at_fpr(1e-3)

    return best_of(5, audit(embeddings, labels), peer)


def enrolled():
    embeddings, labels = rally(MORPH, 512)
    variants, population = variants_of(embeddings, [], Workers()), populate(labels, ["group"])

    ids = labels.index.astype(str).to_numpy()

    def score(budget, folder, client=None):
        stored = StoredPass(folder, Workers(client=client), ids, budget)
        return score_embeddings(variants, population, OperatingPoints(), stored=stored)

    return score


def storing_the_matrix():
    """The times of a plain write of as many bytes, and of scoring with and without the matrix."""
    score = enrolled()

    def write(folder):
        for chunk in range(MORPH**2 // 2**23):
            Path(folder, str(chunk)).write_bytes(bytes(2**23))

    def timed(work):
        with tempfile.TemporaryDirectory() as folder:
            return seconds(partial(work, folder))

    works = write, partial(score, 4e9), partial(score, 0)
    return np.min([[timed(work) for work in works] for _ in range(3)], axis=0)


def on_a_cluster(workers):
    from distributed import Client

    score = enrolled()
    with cluster(workers) as address, Client(address) as client:

        def on_it():
            with tempfile.TemporaryDirectory() as folder:
                score(0, folder, client)

        return best_of(2, on_it)[0]


def statistics_and_report():
    """What the default audit and its report add to the audit without resamples, over that."""
    embeddings, labels = rally(MORPH, 512)
    bare = best_of(1, audit(embeddings, labels))[0]
    with tempfile.TemporaryDirectory() as folder:
        whole = seconds(lambda: em.write_report(em.audit(embeddings, labels, by="group"), folder))
    return whole / bare - 1


def measure():
    for name, case in CASES.items():
        (ours, limit), peak = isolated(against_sgemm, *case)
        pairs = case[0][0] ** 2 / 2e6 / ours
        yield name, limit / ours, f"of sgemm; {ours:.2f} s, {pairs:.0f}M pairs/s, {peak:.2f} GB"
    (ours, peer), _ = isolated(against_peer)
    yield "20,000 x 512", peer / ours, "x as fast as score-analysis"
    (plain, stored, bare), _ = isolated(storing_the_matrix)
    unit = f"x the time; a plain write of its bytes takes {plain / bare:.2f}"
    yield "Storing the full matrix, 53,231 x 512", stored / bare, unit
    share, peak = isolated(statistics_and_report)
    yield "All statistics and the report, 53,231 x 512", share, f"x the scoring; {peak:.2f} GB"

    judged = rally(MORPH, 512, seed=1)
    one, two = best_of(2, audit(*judged, threads=1), audit(*judged, threads=2))
    yield "One thread to two", one / two, "x as fast"
    one, two = on_a_cluster(1), on_a_cluster(2)
    yield "One Dask worker to two", one / two, f"x as fast; {two:.2f} s"
    for method in ("svd", "auto"):
        # The same generator, so that the cohorts are those of the fitting set.
        embeddings, labels = rally(MORPH + 600, 512, images=1)
        transform = em.fit(embeddings[:600], labels[:600], by="group", method=method)
        judged = embeddings[600:], labels[600:]
        both, alone = best_of(2, audit(*judged, transform=transform), audit(*judged))
        yield f"Original and {method} ({transform.chosen}) together", both / alone, "x one audit"
