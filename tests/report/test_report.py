"""The report in a real browser."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import evenmatch as em
import oracle
from rallies import audit_of, read_csv, save_rally


def shown(page, path):
    page.goto(Path(path).absolute().as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    text = page.inner_text("body")
    assert "nan" not in text.lower().split()
    return text


CASES = {
    "no mated pairs": (
        oracle.people(0, images=1),
        {"target_fmr": 0.01},
        "False non-matches were not measured",
    ),
    "one cohort": (oracle.people(0, cohorts=[40]), {}, "no two cohorts to compare"),
    "an empty cell": (oracle.people(0, pull=[3, 0]), {}, "\N{DOUBLE DAGGER}\t"),
    "all tied": (
        (np.eye(2)[np.arange(150) // 3 % 2], oracle.people(0)[1]),
        {},
        "Scores tie at the threshold",
    ),
    "unsupported": (oracle.people(0), {"target_fmr": 1e-6}, "at least 1,000,000 non-mated pairs"),
    "no resamples": (oracle.people(0), {"resamples": 0}, "not tested against chance"),
    "thirty cohorts": (oracle.people(0, cohorts=[15] * 30), {}, "False matches in"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_edge_case_is_explained(page, tmp_path, case):
    rally, options, explanation = CASES[case]
    results = em.audit(*rally, **{"by": "group", "resamples": 50} | options)
    assert explanation in shown(page, em.write_report(results, tmp_path))


def test_hostile_labels_stay_text(cli, page):
    names = {"g00": "<script>alert(1)</script>", "g01": "=cmd()", "g02": "$\\frac{$ {{ 7*7 }} 山田"}
    embeddings, labels = oracle.people(0, cohorts=(30, 30, 30), pull=[1, 0.3, 0.3])
    save_rally("in", embeddings, labels.replace({"group": names}))
    cli(audit_of("in"))

    text = shown(page, "out/report.html")
    assert all(name in text for name in names.values())
    assert page.locator("script").count() == 0
    assert "0-00001" not in page.content()
    assert str(Path.cwd()) not in page.content() + Path("out/results.json").read_text()
    for path in [Path("out/samples.csv"), *Path("out/tables").iterdir()]:
        assert not read_csv(path).stack().str.startswith("=").any()
    for path in Path("out/figures").iterdir():
        assert not [node for node in ElementTree.parse(path).iter() if node.tag.endswith("script")]
    assert page.pdf().startswith(b"%PDF")


def test_every_figure_can_be_called_from_a_notebook():
    embeddings, labels = oracle.people(0, cohorts=(60, 60))
    labels["ok"] = np.arange(len(labels)) % 5 > 0
    transform = em.fit(embeddings, labels, by="group", method="svd")
    results = em.audit(
        embeddings, labels, by="group", transform=transform, compliant="ok", resamples=20
    )
    for name in set(em.plot.__all__) - {"drift"}:
        subject = [results, results] if name == "matchers" else results
        figure = getattr(em.plot, name)(
            transform if name in ("clustering", "fairness_against_fnmr") else subject
        )
        assert figure.axes[0].has_data(), name
        assert "<svg" in figure._repr_svg_()
