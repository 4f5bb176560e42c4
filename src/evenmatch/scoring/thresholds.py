"""The rule that turns a target FMR into a threshold. A pair matches when score > threshold."""

from fractions import Fraction


def allowed_false_matches(target: float, pairs: int) -> int:
    """floor(target x pairs), taking the target as the decimal that the user typed."""
    return int(Fraction(str(target)) * int(pairs))
