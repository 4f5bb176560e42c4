import numpy as np
import pytest

import evenmatch as em
import oracle
from evenmatch.variables import RESULTS


def audited(embeddings, labels, **options):
    results = em.audit(embeddings, labels, **{"by": "group", "resamples": 40} | options)
    return oracle.one(results), " ".join(results.attrs["notes"])


def test_no_mated_pairs():
    audit, notes = audited(*oracle.people(0, images=1), target_fmr=0.05)
    assert audit["fnmr"].isnull().all()
    assert audit["garbe"] > 0
    assert "no mated pairs" in notes


def test_one_cohort():
    audit, notes = audited(*oracle.people(0, cohorts=[40]))
    assert audit["fmr"].item() == audit["pooled_fmr"] > 0
    assert all(
        np.isnan(audit[name])
        for name in ("garbe", "fdr", "ineq", "garbe_p_value", "net_clustering")
    )
    assert "Fewer than two cohorts" in notes


def test_an_empty_cell_is_flagged_and_keeps_an_upper_bound():
    audit, _ = audited(*oracle.people(0, pull=[3, 0]))
    assert audit["has_empty_cell"]
    assert audit["fmr"][1, 1] == audit["fmr_low"][1, 1] == 0
    # As if each of the 190 pairs of subjects were one trial.
    assert audit["fmr_high"][1, 1] == pytest.approx(1 - 0.025 ** (1 / 190))


def test_all_scores_tied():
    _, labels = oracle.people(0)
    audit, notes = audited(np.eye(len(labels)), labels)
    assert (audit["threshold"], audit["pooled_fmr"], audit["pooled_fnmr"]) == (0, 0, 1)
    assert (audit["identification_rate"].sel(rank=1) == 0).all()
    assert "tie" in notes


def test_an_unsupported_target_gives_no_rate_and_says_what_it_takes():
    results = em.audit(*oracle.people(0), by="group", target_fmr=[1e-6, 1e-2])
    assert (
        oracle.one(results)[["threshold", "fmr", "fnmr", "garbe", "fpir"]]
        .to_dataarray()
        .isnull()
        .all()
    )
    assert oracle.one(results, point=1)["pooled_false_matches"] == 110
    assert "at least 1,000,000 non-mated pairs, and there are 11,025" in " ".join(
        results.attrs["notes"]
    )


def test_small_and_unlabelled_cohorts_are_pooled_but_not_summarised():
    embeddings, labels = oracle.people(0, cohorts=(30, 20, 9, 15))
    labels.loc[labels["group"] == "g03", "group"] = None
    audit, notes = audited(embeddings, labels, target_fmr=0.05)
    assert audit["is_summarised"].values.tolist() == [True, True, False, False]
    assert audit["fdr"] == 1 - np.ptp(audit["fmr"].values[:2, :2])
    assert audit["pooled_nonmated_pairs"] == 9 * 74 * 73 / 2
    assert "g02" in notes


def test_no_compliant_sample():
    embeddings, labels = oracle.people(0)
    results = em.audit(embeddings, labels.assign(ok="no"), by="group", compliant="ok", resamples=20)
    assert oracle.one(results, subset="compliant")["fmr"].isnull().all()
    assert (results["compliance_rate"] == 0).all()


def test_every_variable_is_described():
    results = em.audit(*oracle.people(0), by="group", resamples=0)
    assert all(results[name].attrs["long_name"] == RESULTS[name].meaning for name in results)
    assert results["garbe_low"].isnull().all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target_fmr": 5}, "between 0 and 1"),
        ({"threshold": "high"}, "finite number"),
        ({"alpha": 2}, "alpha"),
        ({"resamples": -1}, "resamples"),
        ({"by": "gruop"}, "Did you mean 'group'"),
        ({"by": "group", "gallery": {"g0": 5}}, "names no cohort"),
        ({"roles": "group"}, "neither 'probe' nor"),
    ],
)
def test_bad_options_name_the_cause(options, cause):
    with pytest.raises(em.InputError, match=cause):
        em.audit(*oracle.people(0), **options)
