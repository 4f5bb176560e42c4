import numpy as np
import pandas as pd
import pytest

import evenmatch as em
from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import populate
from evenmatch.transforms import returning_subjects
from oracle import cosines, people


def audit(transform, embeddings, labels, **options):
    return em.audit(embeddings, labels, by="group", transform=transform, resamples=0, **options)


def test_new_people_are_held_out_and_the_fitting_set_is_not(fitted, rallies):
    embeddings, labels = rallies[0]
    assert audit(fitted["svd"], *rallies[1], matcher="net").attrs["role"] == "audit"
    same = audit(fitted["svd"], embeddings[::-1].astype(float), labels[::-1])
    assert same.attrs["role"] == "same set"
    assert any("flatter" in note for note in same.attrs["notes"])


def test_sharing_is_refused(fitted, rallies):
    (seen, seen_labels), (embeddings, labels) = rallies
    transform = fitted["svd"]
    with pytest.raises(InputError, match=r"1 of 200 subject ids.*\n.*row 0, column subject"):
        audit(
            transform, embeddings, labels.replace(labels["subject"][0], seen_labels["subject"][0])
        )
    with pytest.raises(InputError, match="1 of 400 images"):
        audit(transform, np.vstack([seen[:1] * 4, embeddings[1:]]), labels)
    with pytest.raises(InputError, match="800 of 800 images"):
        audit(transform, seen, seen_labels.assign(subject="new " + seen_labels["subject"]))
    with pytest.raises(InputError, match="50 of 50 subject ids"):
        audit(transform, seen[:100], seen_labels[:100])


def test_a_mated_check_may_hold_some_of_the_fitting_subjects(fitted, rallies):
    (seen, seen_labels), judged = rallies
    results = audit(fitted["svd"], *judged, mated=(seen[:100], seen_labels[:100]))
    assert (results["mated_check_pooled_mated_pairs"] == 50).all()


def test_another_matcher_is_refused(fitted, rallies):
    embeddings, labels = rallies[1]
    with pytest.raises(InputError, match=r"matcher net.*matcher other"):
        audit(fitted["svd"], embeddings, labels, matcher="other")
    with pytest.raises(InputError, match="16 dimensions"):
        audit(fitted["svd"], embeddings[:, :16], labels)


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
