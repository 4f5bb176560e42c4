"""Each expectation of each contract reads real values: spoiling them breaks it, and no other."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from evenmatch.errors import BrokenContract
from evenmatch.inputs.embeddings import Embeddings
from evenmatch.inputs.pairs import read_pairs
from evenmatch.quality import MEASURES, Gate
from evenmatch.rally import as_rally
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.stages.embed import embed
from evenmatch.stages.gate import gate
from evenmatch.stages.ingest import ingest
from evenmatch.stages.score import score
from evenmatch.workers import Workers
from evenmatch_schemas import stages as contracts

EMBEDDINGS, LABELS = oracle.people(0)
PAIRS = pd.DataFrame(oracle.all_pairs(range(150))[::2], columns=["probe", "reference"])
MEASURED = pd.DataFrame(np.random.default_rng(0).random((150, len(MEASURES))), columns=[*MEASURES])


def rally(labels=LABELS, **options):
    samples = ingest(as_rally(labels), by=["group"], **options)
    return embed(gate(samples, Gate(), measures=MEASURED), Embeddings(EMBEDDINGS.copy()))


def spoilt(dataset, name, value, where=0):
    values = dataset[name].values.copy()
    values[where] = value
    return dataset.assign({name: (dataset[name].dims, values)})


def scored(change=lambda reductions: {}, chunks=3, **options):
    scores = score(samples := rally(**options), OperatingPoints(), [], None, Workers())
    variants = {"original": replace(scores.original, **change(scores.original))}
    stored = {"chunks_expected": 3, "chunks_stored": chunks}
    return samples, replace(scores, variants=variants), stored


def results():
    return em.audit(rally(), by="group", resamples=100)


def listed(change):
    return scored(change, pairs=read_pairs(PAIRS, LABELS))


SOUND = {
    "samples": lambda: [rally()],
    "quality": lambda: [rally()],
    "embeddings": lambda: [rally()],
    "splits": lambda: [rally(), rally(oracle.people(1)[1])],
    "scores": scored,
    "results": lambda: [results()],
}
COUNTS, SOUND_TEMPLATES = "pair counts are what", "each template is finite"
SPOILT = [
    ("samples", "every sample has a subject", lambda: [spoilt(rally(), "subject", "")]),
    ("samples", "every sample has an id", lambda: [spoilt(rally(), "sample", "")]),
    ("samples", "sample ids are unique", lambda: [spoilt(rally(), "sample", "1")]),
    ("samples", "no count is negative", lambda: [spoilt(rally(), "manifest_place", -1)]),
    ("quality", "each check is passed", lambda: [spoilt(rally(), "passed", 2)]),
    ("quality", "no measure is infinite", lambda: [spoilt(rally(), "yaw", np.inf)]),
    ("embeddings", "at least two", lambda: [spoilt(rally(), "status", "failed", np.s_[1:])]),
    ("embeddings", SOUND_TEMPLATES, lambda: [spoilt(rally(), "embedding", 0)]),
    ("embeddings", SOUND_TEMPLATES, lambda: [spoilt(rally(), "embedding", np.nan)]),
    ("embeddings", SOUND_TEMPLATES, lambda: [spoilt(rally(), "embedding", np.inf, (0, 0))]),
    ("splits", "no subject is shared", lambda: [rally(), rally()]),
    ("scores", COUNTS, lambda: scored(lambda x: {"mated": x.mated[1:]})),
    ("scores", COUNTS, lambda: scored(lambda x: {"histogram": x.histogram // 2})),
    ("scores", COUNTS, lambda: listed(lambda x: {"mated": x.mated[1:]})),
    ("scores", COUNTS, lambda: listed(lambda x: {"histogram": x.histogram // 2})),
    ("scores", "no chunk", lambda: scored(chunks=2)),
    ("results", "no count is negative", lambda: [spoilt(results(), "subjects", -1)]),
    ("results", "rates and p-values", lambda: [spoilt(results(), "fmr", 1.01)]),
    ("results", "rates and p-values", lambda: [spoilt(results(), "garbe_p_value", -0.1)]),
    ("results", "no interval is reversed", lambda: [spoilt(results(), "garbe_low", 2)]),
    ("results", "there are no more errors", lambda: [spoilt(results(), "false_matches", 10**6)]),
]


@pytest.mark.parametrize(("stage", "promise", "given"), SPOILT)
def test_spoilt_values_break_their_promise(stage, promise, given):
    with pytest.raises(BrokenContract) as refusal:
        getattr(contracts, stage)(*given())
    [broken] = refusal.value.broken
    assert broken.startswith(promise)


@pytest.mark.parametrize("stage", SOUND)
def test_sound_values_meet_every_promise_and_each_is_broken_above(stage):
    met = getattr(contracts, stage)(*SOUND[stage]())["met"]
    tried = tuple(promise for name, promise, _ in SPOILT if name == stage)
    assert met and all(promise.startswith(tried) for promise in met)


def test_a_sound_pair_list_meets_the_contract():
    assert contracts.scores(*listed(lambda reductions: {}))["met"]
