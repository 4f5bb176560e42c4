"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The input cannot be used as it stands. Each problem names its place and its cause."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class PastLimit(InputError):
    """The input is larger than a stated limit allows."""


class RunError(RuntimeError):
    """The input is sound, but the machine or the cluster could not do the work."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else all of them."""
    names = [str(name) for name in known]
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Known: {', '.join(names) or 'none'}."
