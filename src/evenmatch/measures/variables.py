"""Every variable of the results, described once. Attrs, tables and the docs come from here."""

from dataclasses import dataclass

from evenmatch.measures.fairness import SUMMARIES
from evenmatch.measures.intervals import ENDS

AUDIT = ("variant", "subset", "operating_point")
_VIEW = AUDIT[:2]
_CELL = ("probe_cohort", "reference_cohort")
_COHORT = ("cohort",)

MARGINAL = {
    **dict.fromkeys(["false_matches", "nonmated_pairs", "fmr", "fmr_low", "fmr_high"], 2),
    **dict.fromkeys(["false_nonmatches", "mated_pairs", "false_rejects", "mated_asked"], 1),
    **{name + end: 1 for name in ("fnmr", "subject_fnmr", "gfrr", "subject_gfrr") for end in ENDS},
}
_ENDS = {"_low": "lower end of the 95% interval", "_high": "upper end of the 95% interval"}
_CHANCE = {
    "_chance": "what a fair matcher would show on these comparisons",
    "_p_value": "how often a fair matcher's rates are at least as unequal",
}
_CHANGE = {
    "_change": "change from the original",
    "_change_low": "lower end of the change's 95% interval",
    "_change_high": "upper end of the change's 95% interval",
}
_RECHECKED = ("garbe", "fdr", "ineq", "ineq_within", "pooled_fmr", "pooled_fnmr", "fnmr")
AT_OLD_THRESHOLD = (
    "false_matches",
    "fmr",
    *(name + end for name in _RECHECKED for end in ("", *_ENDS, *_CHANGE)),
)


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    meaning: str
    is_score: bool = False  # on the scale of the scores, so that distances turn its sign
    needs_threshold: bool = True  # False: it holds even where the target is unsupported


def _family(
    name: str, dims: tuple[str, ...], meaning: str, *endings: dict[str, str]
) -> dict[str, Variable]:
    relatives = {end: f"{meaning}: {what}" for ending in endings for end, what in ending.items()}
    return {name + end: Variable(dims, text) for end, text in {"": meaning, **relatives}.items()}


def _free(variables: dict[str, Variable]) -> dict[str, Variable]:
    return {name: Variable(v.dims, v.meaning, v.is_score, False) for name, v in variables.items()}


def _rates(
    cell: tuple[str, ...], cohort: tuple[str, ...], *endings: dict[str, str]
) -> dict[str, Variable]:
    return {
        "false_matches": Variable(cell, "non-mated pairs that match"),
        "nonmated_pairs": Variable(cell, "non-mated pairs compared", needs_threshold=False),
        **_family("fmr", cell, "false match rate", _ENDS, *(endings if cell == cohort else ())),
        **_misses(cohort, *endings),
    }


def _misses(cohort: tuple[str, ...], *endings: dict[str, str]) -> dict[str, Variable]:
    return {
        "false_nonmatches": Variable(cohort, "mated pairs that do not match"),
        "mated_pairs": Variable(cohort, "mated pairs compared", needs_threshold=False),
        **_family("fnmr", cohort, "false non-match rate", _ENDS, *endings),
        **_family("subject_fnmr", cohort, "mean of the subjects' own FNMRs", _ENDS, *endings),
        "false_rejects": Variable(cohort, "mated pairs that do not match or have no score"),
        "mated_asked": Variable(cohort, "mated pairs, scored or not", needs_threshold=False),
        **_family("gfrr", cohort, "generalised false reject rate", _ENDS),
        **_family("subject_gfrr", cohort, "mean of the subjects' own GFRRs", _ENDS),
    }


def _test(what: str, dims: tuple[str, ...] = AUDIT) -> Variable:
    return Variable(dims, f"how often chance makes the cohorts' {what} at least as unequal")


def _curves(dims: tuple[str, ...]) -> dict[str, Variable]:
    along = (*dims, "score")
    return {
        "nonmated_histogram": Variable(
            along, "non-mated scores in the bin that starts at this score"
        ),
        "mated_histogram": Variable(along, "mated scores in the bin that starts at this score"),
        "fmr_curve": Variable(along, "FMR if this score just matches"),
        "fnmr_curve": Variable(along, "FNMR if this score just matches"),
        "eer": Variable(dims, "equal error rate, interpolated between histogram bins"),
    }


def _prefixed(prefix: str, remark: str, variables: dict[str, Variable]) -> dict[str, Variable]:
    return {
        prefix + name: Variable(v.dims, f"{v.meaning}, {remark}", v.is_score, v.needs_threshold)
        for name, v in variables.items()
    }


_BY_CELL, _BY_COHORT, _OF_COHORT = (*AUDIT, *_CELL), (*AUDIT, *_COHORT), (*_VIEW, *_COHORT)
_SUMMARY = (_ENDS, _CHANCE, _CHANGE)
_VERIFICATION = {
    "threshold": Variable(AUDIT, "the one threshold for all cohorts", is_score=True),
    **_prefixed("pooled_", "over all cohorts", _rates(AUDIT, AUDIT, _CHANGE)),
    **_rates(_BY_CELL, _BY_COHORT, _CHANGE),
    **{
        name: variable
        for summary, one in SUMMARIES.items()
        for name, variable in _family(summary, AUDIT, one.meaning, *_SUMMARY).items()
    },
    "fmr_p_value": _test("within-cohort FMRs"),
    "fnmr_p_value": _test("FNMRs"),
    "gfrr_p_value": _test("GFRRs"),
    **_family("fnmr_cost", AUDIT, "pooled FNMR over the original's", _ENDS),
    "has_dominant_subjects": Variable(
        AUDIT, "a few subjects hold most mated pairs, so tests and costs weigh subjects equally"
    ),
    "has_empty_cell": Variable(AUDIT, "a cell has no errors, so the true ratios may be far larger"),
    "more_subjects_for_fmr": Variable(
        _BY_CELL, "further subjects that would give the cell 30 errors"
    ),
    "more_subjects_for_fnmr": Variable(_BY_COHORT, "further subjects for 30 false non-matches"),
}


def _failures(kind: str, pairs: str) -> dict[str, Variable]:
    return {
        f"{kind}_listed": Variable(_BY_COHORT, f"{pairs} that were given to the matcher"),
        f"{kind}_failures": Variable(_BY_COHORT, f"{pairs} for which it gave no score"),
        **_family(f"{kind}_failure_rate", _BY_COHORT, f"share of {pairs} with no score", _ENDS),
        f"{kind}_failure_p_value": _test(f"shares of {pairs} with no score"),
    }


_CHECK = ("variant", "operating_point")
_KS = (*_OF_COHORT, "other_cohort")

VARIABLES = {
    **_VERIFICATION,
    **_free(_family("net_clustering", AUDIT, "between-cohort share of the variance", *_SUMMARY)),
    **_prefixed(
        "old_threshold_",
        "at the original's threshold",
        {n: _VERIFICATION[n] for n in AT_OLD_THRESHOLD},
    ),
    **_prefixed(
        "marginal_",
        "by one column alone",
        _rates((*AUDIT, "probe_level", "reference_level"), (*AUDIT, "level")),
    ),
    # Distributions. A cohort's non-mated scores are those within it.
    **_curves(_OF_COHORT),
    **_prefixed("pooled_", "over all cohorts", _curves(_VIEW)),
    "nonmated_mean": Variable(_OF_COHORT, "mean non-mated score", is_score=True),
    "nonmated_sd": Variable(_OF_COHORT, "standard deviation of the non-mated scores"),
    "mated_mean": Variable(_OF_COHORT, "mean mated score", is_score=True),
    "mated_sd": Variable(_OF_COHORT, "standard deviation of the mated scores"),
    "mated_low_tail": Variable(
        _OF_COHORT, "score that the worst 1% of mated pairs miss", is_score=True
    ),
    "d_prime": Variable(
        _BY_COHORT, "separation of mated and non-mated scores", needs_threshold=False
    ),
    "ks_nonmated": Variable(_KS, "Kolmogorov-Smirnov distance between non-mated scores"),
    "ks_nonmated_p_value": Variable(_KS, "its p-value, by resampling subjects"),
    "ks_mated": Variable(_KS, "Kolmogorov-Smirnov distance between mated scores"),
    "ks_mated_p_value": Variable(_KS, "its p-value, by resampling subjects"),
    "cohort_threshold": Variable(
        _BY_COHORT, "threshold that the cohort needs for the target", is_score=True
    ),
    "fnmr_at_cohort_threshold": Variable(_BY_COHORT, "FNMR at the cohort's own threshold"),
    "is_ranked_differently": Variable(
        AUDIT, "own thresholds and the shared one order the FNMRs differently"
    ),
    "fold_accuracy": Variable(
        ("variant", "fold"), "accuracy on a pair list's fold, at the others' best threshold"
    ),
    **_prefixed(
        "mated_check_",
        "on the mated-check dataset at this one's threshold",
        {
            **_misses((*_CHECK, "mated_cohort"), _CHANGE),
            **_family("fmr", (*_CHECK, "mated_cohort"), "false match rate in the cohort", _ENDS),
            **_prefixed("pooled_", "over all cohorts", _rates(_CHECK, _CHECK, _CHANGE)),
            "old_threshold_pooled_fnmr": Variable(_CHECK, "FNMR at the original's threshold"),
            "old_threshold_pooled_fmr": Variable(_CHECK, "FMR at the original's threshold"),
            "has_dominant_subjects": Variable(_CHECK, "a few subjects hold most mated pairs"),
        },
    ),
    # Identification
    "nonmated_searches": Variable(_OF_COHORT, "searches with the probe's subject left out"),
    "mated_searches": Variable(_OF_COHORT, "searches with the probe's subject in the gallery"),
    **_family("fpir", _BY_COHORT, "share of non-mated searches with a match", _ENDS),
    **_family(
        "fnir", (*_BY_COHORT, "rank"), "share of mates below the threshold or past the rank", _ENDS
    ),
    **_family(
        "identification_rate", (*_OF_COHORT, "rank"), "share of mates within the rank", _ENDS
    ),
    "candidate_homogeneity": Variable(
        _OF_COHORT, "share of the top 3 non-mated candidates in the probe's cohort"
    ),
    "pooled_candidate_homogeneity": Variable(_VIEW, "candidate homogeneity over all probes"),
    "gallery_size": Variable(_VIEW, "subjects in the gallery"),
    "gallery_share": Variable(_OF_COHORT, "the cohort's share of the gallery"),
    **_family("projected_fpir", _BY_COHORT, "FPIR projected onto the user's gallery", _ENDS),
    # The data, and the quality gate
    "subjects": Variable(_OF_COHORT, "subjects with a sample in the subset"),
    "samples": Variable(_OF_COHORT, "samples in the subset"),
    "is_summarised": Variable(
        _OF_COHORT, "the cohort is labelled and large enough to enter summaries"
    ),
    "presented": Variable(_COHORT, "samples in the manifest"),
    "failures_to_enrol": Variable(_COHORT, "samples that gave no template"),
    **_family("failure_to_enrol_rate", _COHORT, "share of samples that gave no template", _ENDS),
    "failure_to_enrol_p_value": _test("rates of failure to enrol", ()),
    **_free(
        {"failed_comparisons": Variable(_BY_COHORT, "pairs with no score, by the probe's cohort")}
        | _failures("mated", "mated pairs")
        | _failures("nonmated", "non-mated pairs within the cohort")
    ),
    **_family("compliance_rate", _COHORT, "share of enrolled samples that pass the gate", _ENDS),
    "compliance_p_value": _test("compliance rates", ()),
    **_family(
        "pass_rate", (*_COHORT, "check"), "share of assessed samples that pass the check", _ENDS
    ),
    "pass_rate_p_value": _test("pass rates", ("check",)),
    "not_assessed": Variable(
        (*_COHORT, "check"), "enrolled samples on which the check could not be made"
    ),
    "share_discarded": Variable(
        (*_BY_COHORT, "discard"),
        "share of the cohort's samples among the worst of all",
        needs_threshold=False,
    ),
    "fnmr_after_discard": Variable(
        (*_BY_COHORT, "discard"), "FNMR once the worst samples are discarded"
    ),
}
