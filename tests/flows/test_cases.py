"""Small files that imitate public bug reports, with their known counts."""

import shutil
from pathlib import Path

import pytest

import evenmatch as em
import oracle
from rallies import read_csv

AUDIT, QUICK = "audit manifest.csv", "--out out --resamples 0"
NAMES = ["false_matches", "nonmated_pairs", "false_nonmatches", "mated_pairs"]


@pytest.fixture
def case(cli, data):
    return lambda name: shutil.copytree(
        data.parent / "cases" / name, ".", dirs_exist_ok=True, copy_function=shutil.copyfile
    )


def counts(folder, dataset=None):
    audit = oracle.one(em.open_results(folder, dataset=dataset))
    return [round(audit["threshold"].item(), 4), *(audit[f"pooled_{x}"].item() for x in NAMES)]


@pytest.mark.parametrize(
    ("name", "command", "expected"),
    [
        (
            "failure-code",
            f"{AUDIT} --scores distances.csv --threshold 1.05 --failure-value -1",
            [1.05, 15, 3656, 0, 168],
        ),
        ("label-column", f"{AUDIT} --embeddings e.csv --fmr 0.01", [0.3986, 66, 6600, 0, 540]),
        (
            "offset-embeddings",
            f"{AUDIT} --embeddings e.npy --fmr 0.01",
            [0.9163, 159, 15930, 0, 180],
        ),
        (
            "offset-embeddings",
            f"{AUDIT} --embeddings e.npy --distances --threshold 0.6",
            [0.6, 1376, 15930, 0, 180],
        ),
        (
            "histogram",
            "audit --scores mated.txt --scores nonmated_counts.txt --fmr 0.01",
            [59, 191, 20000, 66, 300],
        ),
    ],
)
def test_one_audit(cli, case, name, command, expected):
    case(name)
    cli(f"{command} {QUICK}")
    assert counts("out") == expected


@pytest.mark.parametrize(
    ("name", "datasets", "expected"),
    [
        ("failure-code", "a", [698, 36, 3656, 0, 168]),
        ("pair-lists", "abcd", [0.3815, 9, 915, 0, 180]),
        ("score-tables", "ab", [0.4162, 9, 961, 0, 180]),
        ("bare-manifests", "ab", [0.3962, 159, 15930, 1, 180]),
    ],
)
def test_a_catalog(cli, case, name, datasets, expected):
    case(name)
    cli("run")
    assert [counts("runs/s", one) for one in datasets] == [expected] * len(datasets)


@pytest.mark.parametrize(
    ("name", "pairs", "mated"),
    [
        ("sideways", 1104, 24),
        ("twelve-bit-grey", 1104, 24),
        ("gif-avif", 60, 6),
        ("extra-subjects", 1104, 24),
    ],
)
def test_photos(cli, case, models, name, pairs, mated):
    case(name)
    command = "audit subjects.csv --folders test" if Path("test").exists() else AUDIT
    cli(f"{command} --matcher {models}/matcher.yaml --by gender --threshold 0.363 {QUICK}")
    _, false_matches, *others = counts("out")
    assert others == [pairs, 0, mated]
    assert false_matches == pytest.approx(7 * pairs // 1104, abs=3)
    statuses = read_csv("out/samples.csv")["status"].value_counts().to_dict()
    assert statuses == {"enrolled": 2 * mated} | ({"absent": 76} if Path("test").exists() else {})
    assert "wrong id" not in Path("out/review.csv").read_text()
