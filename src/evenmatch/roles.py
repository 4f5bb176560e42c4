"""What a set of people is to a transform."""

AUDIT = "audit"  # there is none, or it was fitted before the study
SAME_SET = "same set"
CROSS_VALIDATION = "cross-validation"
HELD_OUT = "held out"
FOLD = "held-out half"
MATED_CHECK = "mated check"
