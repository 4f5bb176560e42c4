"""The errors that users are meant to read."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import chain


class InputError(ValueError):
    """The input cannot be used as it stands. Each problem names its place and its cause."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class BrokenContract(InputError):
    """Its problems name rows and values. The promises that were broken do not."""

    contract: str
    broken: dict[str, list[str]]  # the problems under each promise


def enforce(contract: str, faults: Mapping[str, list[str]]) -> None:
    """Refuse with all the problems at once. They are listed under the promises that they break."""
    if broken := {promise: problems for promise, problems in faults.items() if problems}:
        error = BrokenContract(*chain.from_iterable(broken.values()))
        error.contract, error.broken = contract, broken
        raise error


class RunError(RuntimeError):
    """The input is sound, but the machine or the cluster could not do the work."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else all of them."""
    names = [str(name) for name in known]
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Known: {', '.join(names) or 'none'}."
