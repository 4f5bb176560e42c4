"""Exit statuses."""

from collections.abc import Iterable

from evenmatch.errors import InputError

DONE, FAILED, BAD_INPUT, BREACHED = 0, 1, 2, 3


def status_of(error: Exception) -> int:
    return BAD_INPUT if isinstance(error, InputError) else FAILED


def gravest(statuses: Iterable[int]) -> int:
    return max(statuses, key=(DONE, BREACHED, BAD_INPUT, FAILED).index, default=DONE)
