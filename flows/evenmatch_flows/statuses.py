"""Exit statuses."""

from collections.abc import Iterable

from evenmatch.errors import InputError

DONE, FAILED, BAD_INPUT, BREACHED, UNDECIDED = 0, 1, 2, 3, 4
STATE_NAMES = {BREACHED: "LimitBreached", UNDECIDED: "LimitUndecided"}  # in Prefect


def status_of(error: Exception) -> int:
    return BAD_INPUT if isinstance(error, InputError) else FAILED


def status_after(verdict: str) -> int:
    """From the gravest verdict on a run's limits."""
    return {"met": DONE, "not met": BREACHED}.get(verdict, UNDECIDED)


def gravest(statuses: Iterable[int]) -> int:
    return max(statuses, key=(DONE, UNDECIDED, BREACHED, BAD_INPUT, FAILED).index, default=DONE)
