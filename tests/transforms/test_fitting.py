import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenmatch as em
from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import populate
from evenmatch.transforms import METHODS, fit_transform
from evenmatch.transforms.folds import Folds
from evenmatch.transforms.people import Labelled
from oracle import cosines, people, threshold_for


def fit(embeddings, labels, **options):
    return fit_transform(embeddings, populate(labels, ["group"]), **options)


def unit(rows):
    rows = rows.astype(float)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def planted(seed, *, subjects=600, dimensions=64):
    """Four cohorts at the corners of a rectangle, whose two sides are returned too."""
    rng = np.random.default_rng(seed)
    sides = np.linalg.qr(rng.normal(size=(dimensions, 2))).Q.T
    cohort = np.arange(subjects) % 4
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * [4, 3] @ sides
    labels = pd.DataFrame({"subject": [f"{seed}-{s}" for s in range(subjects)], "group": cohort})
    return rng.normal(size=(subjects, dimensions)) + corners[cohort], labels, sides


@pytest.mark.parametrize("dimensions", [24, 150, 400])
def test_svd_is_the_papers_method(dimensions):
    embeddings, labels, _ = planted(1, subjects=120, dimensions=dimensions)
    transform = fit(embeddings, labels, method="svd")

    u, _, wt = np.linalg.svd(unit(embeddings), full_matrices=False)

    def index(groups):
        within = sum(((u[groups == g] - u[groups == g].mean(0)) ** 2).sum(0) for g in range(4))
        return 1 - within / ((u - u.mean(0)) ** 2).sum(0)

    groups, rng = labels["group"].to_numpy(), np.random.default_rng(5)
    null = np.percentile([index(rng.permutation(groups)) for _ in range(1000)], 99, axis=0)
    table = transform.clustering
    np.testing.assert_allclose(table["index"], index(groups), atol=1e-8)
    assert table["null_99"].mean() == pytest.approx(null.mean(), rel=0.03)
    assert table["is_removed"].equals(table["index"] > table["null_99"])

    # An unseen vector keeps its part outside the fitting set's span.
    removed, unseen = wt[table["is_removed"]], rng.normal(size=(9, dimensions))
    expected = unit(unseen - unseen @ removed.T @ removed)
    np.testing.assert_allclose(transform(unseen), expected, atol=1e-8)


@pytest.mark.parametrize("method", ["svd", "erase", "auto"])
def test_planted_directions_are_recovered(method):
    embeddings, labels, sides = planted(2)
    transform = fit(embeddings, labels, method=method)
    removed = transform.correction.directions[: transform.rank]
    assert (np.linalg.norm(sides @ removed.T, axis=1) > 0.98).all()
    assert transform.rank <= 4
    assert transform.advice.why == "it helps, but its cost in FNMR is unmeasured"
    assert not transform.is_recommended


@pytest.mark.parametrize("seed", range(4))
def test_auto_recommends_nothing_for_shuffled_labels(seed):
    embeddings, labels, _ = planted(seed, subjects=400, dimensions=32)
    labels["group"] = np.random.default_rng(seed).permutation(labels["group"])
    transform = fit(embeddings, labels)
    assert (transform.method, transform.chosen, transform.rank) == ("auto", "none", 0)
    assert not transform.is_recommended
    assert "no more than chance" in transform.notes[0]
    np.testing.assert_allclose(transform(embeddings), unit(embeddings))


def test_equalize_evens_out_what_no_mean_explains():
    rng = np.random.default_rng(0)
    cohort = np.arange(2400) % 2
    spread = np.ones((2, 48))
    spread[0, :16] = spread[1, 16:24] = 2
    embeddings = rng.normal(size=(2400, 48)) * spread[cohort]
    labels = pd.DataFrame({"subject": np.arange(2400), "group": cohort})
    transform = fit(embeddings[:1200], labels[:1200], method="equalize")
    results = em.audit(
        embeddings[1200:], labels[1200:], by="group", transform=transform, resamples=0
    )
    before, after = results["ineq"].sel(subset="all").isel(operating_point=0).values
    assert before > 10
    assert after < 1.5


def test_threshold_gives_the_target_on_new_people(transform, rallies):
    embeddings, labels = rallies[1]
    scores = transform(embeddings, side="probe") @ transform(embeddings, side="reference").T
    subject = labels["subject"].to_numpy()
    fmr = (scores[subject[:, None] != subject] > transform.threshold).mean()
    assert 0.6e-3 < fmr < 1.6e-3


@pytest.mark.parametrize("method", ["auto", "equalize"])
def test_row_order_changes_no_byte(method, tmp_path):
    embeddings, labels = people(3, cohorts=(30, 30), images=(1, 8), pull=1)
    order = np.random.default_rng(0).permutation(len(labels))
    fit(embeddings, labels, method=method).save(tmp_path / "one")
    fit(embeddings[order], labels.iloc[order], method=method).save(tmp_path / "other")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_failures_to_enrol_and_small_cohorts_stay_out():
    embeddings, labels = people(4, cohorts=(40, 40, 9, 15), images=1, pull=1)
    labels.loc[labels["group"] == "g03", "group"] = None
    embeddings[0], embeddings[1] = np.nan, 0
    transform = fit(embeddings, labels, method="erase")
    assert transform.cohorts == ("g00", "g01")
    assert transform.fingerprint == fit(embeddings[2:80], labels[2:80], method="erase").fingerprint


def test_auto_chooses_within_the_budget(rallies):
    transform = fit(*rallies[0], fnmr_budget=1.1)
    table = transform.candidates
    assert table["name"][0] == "none"
    assert table["fnmr_ratio"].max() > 1.1
    assert table["fnmr_ratio"][table["is_chosen"]].item() == transform.fnmr_ratio <= 1.1


def test_mated_pairs_count_once(rallies):
    embeddings, labels = rallies[0]
    alone = fit(embeddings, labels, method="svd")
    twice = fit(embeddings, labels, method="svd", mated=(embeddings, populate(labels, [])))
    pd.testing.assert_frame_equal(alone.candidates, twice.candidates)


def test_cost_on_other_people_is_read_at_their_own_threshold(rallies):
    (embeddings, labels), (others, other_labels) = rallies
    mated = (others, populate(other_labels, []))
    transform = fit(embeddings[::2], labels[::2], method="erase", mated=mated)
    subject = np.arange(len(others)) // 2
    before, after = (
        np.mean(np.diagonal(x, 1)[::2] <= threshold_for(x[subject[:, None] < subject], 1e-3))
        for x in (cosines(others), cosines(transform(others, ignore_budget=True)))
    )
    table = transform.candidates
    assert table["fnmr"][table["is_chosen"]].item() == pytest.approx(after)
    assert transform.fnmr_ratio == pytest.approx(after / before)


def test_small_sets_say_what_they_cannot_support():
    transform = fit(*people(5, cohorts=(12, 12), images=1))
    assert np.isnan(transform.threshold)
    assert "needs 1,000 non-mated pairs" in " ".join(transform.notes)
    named = fit(*people(5, cohorts=(12, 12), images=1), method="erase")
    assert np.isnan(named.fnmr_ratio)
    assert "unmeasured" in named.notes[0]


def test_folds_hold_out_whole_subjects_and_count_their_pairs():
    embeddings, labels = people(6, cohorts=(14, 11, 10), images=(1, 4))
    everyone = Labelled.of(embeddings, populate(labels, ["group"])).people()
    rng = np.random.default_rng(0)
    folds = Folds.draw(everyone, rng, folds=4, pairs_wanted=1e4)
    for held_out, training in zip(folds.held_out, folds.training_sets(), strict=True):
        assert len(set(everyone.subject[held_out])) + len(training.subject_cohort) == 35

    cohort, expected = everyone.subject_cohort, np.zeros((3, 3))
    for held_out in folds.held_out:
        for a in everyone.subject[held_out]:
            for b in everyone.subject[held_out]:
                expected[cohort[a], cohort[b]] += a != b
    np.testing.assert_array_equal(folds.cell_pairs, expected)
    assert folds.cell_pairs.sum() == 2 * folds.pairs.shape[1]


@settings(max_examples=30)
@given(
    method=st.sampled_from(list(METHODS)),
    cohorts=st.lists(st.integers(10, 25), min_size=2, max_size=7),
    dimensions=st.sampled_from([2, 3, 5, 16, 90]),
    images=st.sampled_from([1, (1, 7)]),
    shape=st.sampled_from(["plain", "identical", "flat", "far from zero"]),
    target=st.sampled_from([1e-6, 1e-3, 0.5]),
)
def test_any_shape_of_data_gives_finite_scores(method, cohorts, dimensions, images, shape, target):
    embeddings, labels = people(7, cohorts=cohorts, images=images, dimensions=dimensions, pull=1)
    embeddings = {
        "plain": embeddings,
        "identical": np.ones_like(embeddings),
        "flat": embeddings * (np.arange(dimensions) < 2),
        "far from zero": embeddings + 100,
    }[shape]
    transform = fit(embeddings, labels, method=method, target_fmr=target, shuffles=100)
    assert np.isfinite(transform(embeddings, side="probe", ignore_budget=True)).all()
    assert transform.candidates["is_chosen"].sum() == 1
    assert transform.notes[0].startswith(f"{method} is {transform.advice.verdict}: ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "equalise"}, "Did you mean 'equalize'"),
        ({"target_fmr": 0}, "target_fmr"),
        ({"target_fmr": [1e-3]}, "target_fmr"),
        ({"fnmr_budget": 0.25}, "at least 1"),
        ({"fnmr_budget": np.nan}, "at least 1"),
        ({"shuffles": 10}, "at least 100"),
        ({"shuffles": 10**9}, "past the limit"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(*people(8), **options)


def test_bad_data_is_refused():
    embeddings, labels = people(8, images=1)
    population = populate(labels, [])
    with pytest.raises(InputError, match="two cohorts"):
        fit(embeddings[:35], labels[:35])
    with pytest.raises(InputError, match="49 rows, but the labels have 50"):
        fit(embeddings[1:], labels)
    with pytest.raises(InputError, match="no mated pair"):
        fit(embeddings, labels, mated=(embeddings, population))
    with pytest.raises(InputError, match="8 dimensions, where 16"):
        fit(embeddings, labels, mated=(embeddings[:, :8], population))
