"""However the files are saved, the result is the clean one, or a refusal that names the cause."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import event, given, settings
from hypothesis import strategies as st

import evenmatch as em
import oracle
from evenmatch.inputs.manifests import read_manifest
from evenmatch.inputs.pairs import read_pairs

EMBEDDINGS, PEOPLE = oracle.people(0, cohorts=(14, 14), images=(2, 4), dimensions=24, noise=0.4)
EMBEDDINGS = EMBEDDINGS.astype(float).round(4)
SUBJECT = PEOPLE["subject"].factorize()[0]
LABELS = pd.DataFrame({"subject": (202601000007 + 41 * SUBJECT).astype(str)})
LABELS["path"] = LABELS["subject"] + "/Zoë_" + LABELS.index.astype(str).str.zfill(3) + ".jpg"
LABELS["group"] = PEOPLE["group"].map({"g00": "Métis", "g01": "White"})
ONE, OTHER = np.triu_indices(len(LABELS), 1)
PAIRS = pd.DataFrame(
    {"probe": LABELS["path"].values[ONE], "reference": LABELS["path"].values[OTHER]}
)
OTHER_FILES = {
    "embeddings": pd.concat([LABELS["path"], pd.DataFrame(EMBEDDINGS).add_prefix("e")], axis=1),
    "scores": PAIRS.assign(score=oracle.cosines(EMBEDDINGS)[ONE, OTHER]),
    "pairs": PAIRS,
}
QUICK = {"by": "group", "target_fmr": 0.02, "resamples": 0}
COUNTS = ["threshold", "false_matches", "nonmated_pairs", "false_nonmatches", "mated_pairs"]
CLEAN = em.audit(EMBEDDINGS, LABELS, **QUICK)[[*COUNTS, "failures_to_enrol"]]

WAYS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from([",", ";", "\t", "|", " "]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "header": st.sampled_from(["plain"] * 2 + ["capitals", "under a title", "none"]),
        "sheets": st.sampled_from([0, 0, 0, 1, 3]),
        "is_shuffled": st.booleans(),
    }
)
# How some ids are spelt, and what a refusal may then say.
SPELLINGS = {
    "as they are": ("path", lambda ids: ids, "has no header"),
    "backslashes": ("path", lambda ids: ids.str.replace("/", "\\"), "has no header"),
    "capital suffix": ("path", lambda ids: ids.str.replace(".jpg", ".JPG"), "is not a sample"),
    "zeros lost": ("path", lambda ids: ids.str.replace("_0", "_"), "is not a sample"),
    "cut short": ("subject", lambda ids: ids.map(lambda x: f"{int(x):.5E}"), "has cut"),
    "error values": ("subject", lambda ids: "#N/A", "stands for no value|is blank"),
}


def save(table, path, delimiter, encoding, header, sheets, is_shuffled):
    table = table.sample(frac=1, random_state=1) if is_shuffled else table
    names = [[name.upper() if header == "capitals" else name for name in table]]
    top = {"none": [], "under a title": [["Spring rally"], [], *names]}.get(header, names)
    if not sheets:
        with path.with_suffix(".txt").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(top + table.to_numpy().tolist())
        return path.with_suffix(".txt")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for part in np.array_split(table.to_numpy(), sheets):
        sheet = book.create_sheet()
        for row in top + part.tolist():
            sheet.append(row)
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


@settings(max_examples=150)
@given(
    WAYS,
    WAYS,
    st.sampled_from([*OTHER_FILES, "array"]),
    st.sampled_from([*SPELLINGS, *["as they are"] * 6]),
)
def test_any_layout_gives_the_clean_result_or_names_the_cause(
    tmp_path_factory, manifest_way, other_way, kind, spelling
):
    folder, (column, respelt, cause) = tmp_path_factory.getbasetemp(), SPELLINGS[spelling]
    labels = LABELS.copy()
    labels.loc[:20, column] = respelt(labels.loc[:20, column])
    manifest = save(labels, folder / "manifest", **manifest_way)
    other = kind != "array" and save(OTHER_FILES[kind], folder / "other", **other_way)
    is_positional = kind in ("array", "pairs")
    causes = [cause] * (spelling not in ("as they are", "backslashes"))
    causes += ["has no header"] * (manifest_way["header"] == "none")
    causes += ["row order"] * (manifest_way["is_shuffled"] and is_positional)
    try:
        if kind == "scores":
            results = em.audit_scores(other, manifest, **QUICK)
        else:
            pairs = other if kind == "pairs" else None
            results = em.audit(
                EMBEDDINGS if is_positional else other, manifest, pairs=pairs, **QUICK
            )
    except em.InputError as error:
        event("refused")
        assert causes, error
        assert pytest.ExceptionInfo.from_exception(error).match("|".join(causes))
    else:
        xr.testing.assert_allclose(results[list(CLEAN)], CLEAN)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)
    return path


def test_a_sheet_for_each_cohort(tmp_path):
    parts = {name: part.drop(columns="group") for name, part in LABELS.groupby("group")}
    path = workbook(tmp_path / "m.xlsx", Notes=pd.DataFrame({"Read me": ["first"]}), **parts)
    results = em.audit(EMBEDDINGS, path, **QUICK | {"by": "sheet"})
    xr.testing.assert_equal(results[list(CLEAN)], CLEAN)
    assert "Sheets with other columns (2 rows), not used: 1." in " ".join(results.attrs["notes"])

    with pytest.raises(
        em.InputError, match=r"row 2 of sheet Copy, column sample: .* more than once"
    ):
        em.audit(OTHER_FILES["embeddings"], workbook(path, First=LABELS, Copy=LABELS), **QUICK)
    for second in (LABELS.assign(note=""), LABELS.rename(columns={"subject": "person"})):
        with pytest.raises(
            em.InputError, match=r"sheets '[AB]' and '[AB]' have nearly the same columns"
        ):
            read_manifest(workbook(path, A=LABELS, B=second))


def test_a_number_past_a_spreadsheets_digits_is_no_id(tmp_path):
    path = workbook(tmp_path / "m.xlsx", A=LABELS.assign(subject=2026010000000000070 + SUBJECT))
    with pytest.raises(em.InputError, match="a spreadsheet has cut"):
        em.audit(EMBEDDINGS, path, **QUICK)


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "#NV", "#¡VALOR!", "N/A", "nan"])
def test_an_error_value_is_no_cohort_and_no_subject(cell):
    labels = LABELS.assign(group=LABELS["group"].mask(SUBJECT < 2, cell))
    assert [*em.audit(EMBEDDINGS, labels, **QUICK)["cohort"].values] == [
        "Métis",
        "White",
        "(unlabelled)",
    ]
    with pytest.raises(em.InputError, match=r"row 0, column subject: .* stands for no value"):
        em.audit(EMBEDDINGS, LABELS.assign(subject=LABELS["subject"].mask(SUBJECT < 2, cell)))


def test_manifests_without_a_header(tmp_path):
    for columns in (["subject", "path"], ["path", "subject"]):
        LABELS[columns].to_csv(tmp_path / "m.csv", header=False, index=False)
        assert (
            read_manifest(tmp_path / "m.csv")[columns].values.tolist()
            == LABELS[columns].values.tolist()
        )
    LABELS[["path", "group"]].to_csv(tmp_path / "m.csv", header=False, index=False)
    with pytest.raises(em.InputError, match="has no header"):
        read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("lines", "columns"),
    [
        ("a_0001 a_0002 1\na_0001 b_0001 0\n", {}),
        ("1 a_0001 a_0002\n0 a_0001 b_0001\n", {}),
        ("a_0001,a_0002\na_0001,b_0001\n", {}),
        ("probe reference label\na_0001 a_0002 1\na_0001 b_0001 0\n", {}),
        ('"probe" "reference"\n"a_0001" "a_0002"\n"a_0001" "b_0001"\n', {}),
        ("a\t1\t2\na\t1\tb\t1\n", {}),
        ("X,Y\na_0001,a_0002\na_0001,b_0001\n", {"probe": "x", "reference": "y", "subject": "z"}),
    ],
)
def test_pair_lists_as_they_are_published(tmp_path, lines, columns):
    labels = pd.DataFrame(
        {"subject": list("aab"), "path": ["a_0001.jpg", "a_0002.jpg", "b_0001.jpg"]}
    )
    (tmp_path / "pairs.txt").write_text(lines)
    pairs = read_pairs(tmp_path / "pairs.txt", labels, columns=columns)
    assert pairs.to_numpy().tolist() == [[0, 1, 0], [0, 2, 0]]
    assert pairs.attrs["notes"] == []
