import numpy as np
import pandas as pd
import pytest

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import populate
from evenmatch.transforms import check_held_out, returning_subjects
from oracle import cosines, people


def check(transform, embeddings, labels, **options):
    return check_held_out(transform, embeddings, populate(labels, ["group"]), **options)


def test_new_people_are_held_out_and_the_fitting_set_is_not(fitted, rallies):
    embeddings, labels = rallies[0]
    assert check(fitted["svd"], *rallies[1], matcher="net") is True
    assert check(fitted["svd"], embeddings[::-1].astype(float), labels[::-1]) is False


def test_sharing_is_refused(fitted, rallies):
    (seen, seen_labels), (embeddings, labels) = rallies
    transform = fitted["svd"]
    with pytest.raises(InputError, match="1 of 200 subject ids"):
        check(
            transform, embeddings, labels.replace(labels["subject"][0], seen_labels["subject"][0])
        )
    with pytest.raises(InputError, match="1 of 400 images"):
        check(transform, np.vstack([seen[:1] * 4, embeddings[1:]]), labels)
    with pytest.raises(InputError, match="800 of 800 images"):
        check(transform, seen, seen_labels.assign(subject="new " + seen_labels["subject"]))
    with pytest.raises(InputError, match="50 of 50 subject ids"):
        check(transform, seen[:100], seen_labels[:100])


def test_another_matcher_is_refused(fitted, rallies):
    embeddings, labels = rallies[1]
    with pytest.raises(InputError, match=r"matcher net.*from other"):
        check(fitted["svd"], embeddings, labels, matcher="other")
    with pytest.raises(InputError, match="16 dimensions"):
        check(fitted["svd"], embeddings[:, :16], labels)


def test_it_knows_its_own_subjects_and_rows(fitted, rallies):
    (seen, seen_labels), (embeddings, labels) = rallies
    expected = np.arange(1200) < 800
    ids = pd.concat([seen_labels["subject"], labels["subject"]])
    np.testing.assert_array_equal(fitted["svd"].was_fitted_on(ids), expected)
    np.testing.assert_array_equal(fitted["svd"].has_seen(np.vstack([seen, embeddings])), expected)
    assert not fitted["svd"].has_seen(np.full((1, 32), np.nan)).any()


@pytest.mark.parametrize("shift", [0, 3])  # a shift lifts every cosine to about 0.85
@pytest.mark.parametrize("returning", [0, 7, 300])
def test_returning_subjects_are_found_on_any_scale(shift, returning):
    embeddings, labels = people(1, cohorts=(600,), images=2, dimensions=128, noise=0.5)
    embeddings += shift
    first, second = np.arange(300) * 2, np.arange(300 - returning, 600 - returning) * 2 + 1
    renamed = labels.iloc[second].assign(subject=lambda table: "new " + table["subject"])
    found = returning_subjects(
        embeddings[first],
        populate(labels.iloc[first], []),
        embeddings[second],
        populate(renamed, []),
    )
    assert len(found) == returning
    assert ("new " + found["subject_a"] == found["subject_b"]).all()
    true_scores = np.diagonal(cosines(embeddings), 1)[first[300 - returning :]]
    np.testing.assert_allclose(found["score"], np.sort(true_scores)[::-1], atol=1e-9)


@pytest.mark.parametrize("rows", [1, 3, 50])
def test_the_same_id_is_not_a_new_one(rows):
    embeddings, labels = people(2, images=1, dimensions=128)
    side = embeddings[:rows], populate(labels[:rows], [])
    assert returning_subjects(*side, *side).empty
    assert returning_subjects(*side, embeddings[:rows] * np.nan, side[1]).empty
