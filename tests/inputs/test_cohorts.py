import pandas as pd
import pytest

from evenmatch import InputError
from evenmatch.inputs.cohorts import populate


def cohorts_of(by, bands=None, **columns):
    population = populate(pd.DataFrame(columns), by, bands)
    return [population.cohorts[code] for code in population.cohort]


def test_a_name_joins_the_values_in_the_order_of_by():
    found = cohorts_of(
        ["Race", "gender"], subject=[1, 2], gender=["female", "male"], race=["Black", "White"]
    )
    assert found == ["Black female", "White male"]


def test_case_and_stray_spaces_make_no_new_cohort():
    assert set(
        cohorts_of(["g"], subject=list("abcd"), g=["female", " Female", "FEMALE ", "female"])
    ) == {"female"}


def test_a_blank_takes_the_subjects_value_or_leaves_it_unlabelled():
    assert cohorts_of(["g"], subject=list("aabc"), g=["", "x", None, "y"]) == [
        "x",
        "x",
        "(unlabelled)",
        "y",
    ]


def test_two_values_for_a_subject_are_refused_by_row():
    with pytest.raises(InputError, match=r"row 0, column g(.|\n)*row 2, column g"):
        cohorts_of(["g"], subject=list("aba"), g=list("xxy"))


def test_ids_are_text():
    assert (
        len(populate(pd.DataFrame({"subject": ["007", "7", "1e3", "NA", " 7"]}), []).subject_ids)
        == 4
    )


def test_bands_take_the_subjects_lowest_value():
    found = cohorts_of(
        ["age"], {"age": [30, 50]}, subject=list("aabcd"), age=["31", "29,5", "30", "50", ""]
    )
    assert found == ["under 30", "under 30", "30 to under 50", "50 and over", "(unlabelled)"]


def test_near_duplicates_stay_apart_with_a_warning():
    labels = pd.DataFrame(
        {"subject": list("abcde"), "g": ["F", "female", "male", "femal", "other"]}
    )
    population = populate(labels, ["g"])
    assert len(population.cohorts) == 5
    assert [note.split(" look")[0] for note in population.notes] == [
        "g: 'F' and 'femal'",
        "g: 'F' and 'female'",
        "g: 'femal' and 'female'",
    ]


def test_too_many_cohorts_are_refused():
    with pytest.raises(InputError, match="5,000 cohorts is past the limit of 128"):
        cohorts_of(["subject"], subject=range(5000))
