"""A user's own suite gives what Great Expectations itself gives on the table that pandas reads."""

import json
from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pytest
from great_expectations.expectations.row_conditions import Column

import evenmatch as em
from evenmatch.errors import BrokenContract
from evenmatch.inputs.manifests import read_manifest
from evenmatch.rally import as_rally
from evenmatch_schemas.suites import own_suite
from rallies import dataset, save_rally, write_catalog, write_rally

MANIFEST = """\
Subject,Group,Age,Consent,Height,Glasses,Site
1,a,34,1,1.81,True,north
2,a,9,0,1.32,False,south
3,b,100,1,,False,north
4,b,41,1,1.7,True,
"""
SOUTH, PANDAS = Column("Site") == "south", {"condition_parser": "pandas"}
EXPECTATIONS = [
    gxe.ExpectColumnValuesToNotBeInSet(column="Consent", value_set=[0]),
    gxe.ExpectColumnValuesToBeInSet(column="Consent", value_set=[0, 1]),
    gxe.ExpectColumnValuesToNotBeInSet(column="Subject", value_set=[2]),
    gxe.ExpectColumnValuesToBeBetween(column="Age", min_value=18, row_condition=SOUTH),
    gxe.ExpectColumnValuesToBeBetween(column="Age", min_value=18, mostly=0.7),
    *(
        gxe.ExpectColumnValuesToBeInSet(column="Consent", value_set=[1], row_condition=condition)
        for condition in (Column("Age") < 18, Column("Age") >= 18)
    ),
    *(
        gxe.ExpectColumnValuesToBeBetween(column="Age", min_value=18, row_condition=given, **PANDAS)
        for given in ("Consent == 0", "Consent == 1")
    ),
    gxe.ExpectColumnValuesToBeOfType(column="Age", type_="int64"),
    gxe.ExpectColumnValuesToBeOfType(column="Height", type_="float64"),
    gxe.ExpectColumnValuesToBeIncreasing(column="Subject"),
    gxe.ExpectColumnValueZScoresToBeLessThan(column="Age", threshold=3, double_sided=True),
    gxe.ExpectColumnMedianToBeBetween(column="Age", min_value=30, max_value=40),
    gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="Age", column_B="Subject"),
    gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="Consent", column_B="Age"),
    gxe.ExpectMulticolumnSumToEqual(column_list=["Consent", "Subject"], sum_total=2),
    gxe.ExpectColumnDistinctValuesToEqualSet(column="Consent", value_set=[0, 1]),
    gxe.ExpectColumnValuesToBeInSet(column="Glasses", value_set=[True, False]),
    gxe.ExpectColumnValuesToNotBeInSet(column="Glasses", value_set=[True]),
    gxe.ExpectColumnValuesToNotBeNull(column="Height"),
    gxe.ExpectColumnValuesToNotBeNull(column="Site"),
    gxe.ExpectColumnValuesToMatchRegex(column="Group", regex="^[ab]$"),
    gxe.ExpectColumnToExist(column="Weight"),
    gxe.ExpectColumnValuesToBeBetween(column="Weight", min_value=1, severity="warning"),
    gxe.ExpectTableColumnCountToEqual(value=7),
    gxe.ExpectTableColumnsToMatchOrderedList(column_list=MANIFEST.split()[0].split(",")),
    *(
        gxe.ExpectColumnMinToBeBetween(column="Age", min_value=18, severity=severity)
        for severity in ("critical", "warning", "info")
    ),
]


@pytest.mark.parametrize("expectation", EXPECTATIONS, ids=lambda one: one.expectation_type)
def test_the_outcome_and_its_severity_are_great_expectations_own(tmp_path, expectation):
    (manifest := tmp_path / "manifest.csv").write_text(MANIFEST)
    context = gx.get_context(mode="ephemeral")
    suite = gx.ExpectationSuite("own", [expectation.copy()])
    (path := tmp_path / "suite.json").write_text(json.dumps(suite.to_json_dict()))
    asset = context.data_sources.add_pandas("test").add_dataframe_asset("test")
    whole = asset.add_batch_definition_whole_dataframe("test")
    theirs = whole.get_batch({"dataframe": pd.read_csv(manifest)}).validate(suite)

    try:
        notes = own_suite(path, as_rally(read_manifest(manifest)), is_enrolled=False)["notes"]
        ours = notes[0].split("(")[1].split(")")[0] if notes else None
    except BrokenContract:
        ours = "critical"
    assert ours == theirs.get_max_severity_failure()


def write_suite(*expectations):
    Path("suite.json").write_text(json.dumps({"expectations": expectations}))
    write_catalog({"a": dataset("a") | {"suite": "suite.json"}})


def test_ids_with_leading_zeros_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_suite({"type": "expect_column_values_to_be_unique", "kwargs": {"column": "subject"}})
    rally = as_rally(pd.DataFrame({"subject": ["007", "7"]}))
    assert own_suite(Path("suite.json"), rally, is_enrolled=False)["met"]


def test_a_warning_is_noted_and_a_condition_sees_every_column_after_enrolment(cli):
    embeddings, labels = write_rally("a")
    embeddings[0] = 0
    save_rally("a", embeddings, labels.assign(Site=np.where(labels.index < 3, "MARKED", "south")))

    def enrolled_at(site, **more):
        condition = {"row_condition": f'Site == "{site}"', "condition_parser": "pandas"}
        arguments = {"column": "is_enrolled", "value_set": [1], **condition}
        return {"type": "expect_column_values_to_be_in_set", "kwargs": arguments, **more}

    write_suite(enrolled_at("south"), enrolled_at("MARKED", severity="warning"))
    for printed in (cli("check"), cli("run")):
        assert "Not met in your own suite (warning): expectation 2" in printed
    assert "MARKED" not in str(em.open_results("runs/s").attrs)
    write_suite(enrolled_at("MARKED"))
    assert "row 2, column is_enrolled: 0 breaks expectation 1" in cli("run", status=2)


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        (
            "expect_column_values_to_be_in_set",
            {"column": "Group", "value_set": ["g00"]},
            "row 182, column group: 'g01'",
        ),
        (
            "expect_column_min_to_be_between",
            {"column": "cohort_subjects", "min_value": 61},
            "column cohort_subjects: 60",
        ),
        (
            "expect_column_mean_to_be_between",
            {"column": "is_enrolled", "min_value": 0.999},
            "column is_enrolled: 0.99",
        ),
        ("expect_column_values_to_be_nice", {"column": "group"}, "expectation 1"),
        ("expect_column_min_to_be_between", {"column": "cohort_subjects", "min_value": 60}, None),
    ],
)
def test_a_suite_of_the_users_own(cli, kind, arguments, cause):
    embeddings, labels = write_rally("a")
    embeddings[0] = 0
    save_rally("a", embeddings, labels)
    write_suite({"type": kind, "kwargs": arguments})
    assert (cause or "ready") in cli("check", status=2 if cause else 0)
