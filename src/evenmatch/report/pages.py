"""Filling the HTML templates. Whatever comes from users is escaped."""

import math
import re
from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from evenmatch.measures.chance import LEVEL
from evenmatch.report import scales
from evenmatch.verdicts import wording
from evenmatch.verdicts.terms import Glossary

_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RUN = re.compile(f"{_RIGHT_TO_LEFT}(?:[ \\d\u200c\u200d/-]*{_RIGHT_TO_LEFT})*")
_PLACE_FOR_TERMS = re.compile("<!--terms (.*?)-->", re.DOTALL)


def render(name: str, folder: Path, **values: Any) -> None:
    page = _environment().get_template(name).render(values)
    (folder / name).write_text(_with_terms(page), encoding="utf-8")


def data_url(content: bytes, kind: str = "image/svg+xml") -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def _with_terms(page: str) -> str:
    """At each place for them, explain the terms that have appeared since the last."""
    glossary, (head, body, rest) = Glossary(), page.partition("<body>")
    text, *places = _PLACE_FOR_TERMS.split(rest)
    parts = [head, body, text]
    for coming, following in zip(places[::2], places[1::2], strict=True):
        new = glossary.explain(re.sub("<[^>]*>", " ", parts[-1]) + coming)
        parts += [f'<p class="terms">{escape(" ".join(new))}</p>' * bool(new), following]
    return "".join(parts)


def _terms_of(coming: str) -> Markup:
    """A place for the terms so far, and for those of a text that is about to appear."""
    return Markup("<!--terms {}-->").format(coming)


def _isolated(value: Any) -> Any:
    """A label in Hebrew or Arabic would swap places with the numbers beside it."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isascii():
        return value
    return Markup(_RUN.sub(r"<bdi>\g<0></bdi>", str(escape(value))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenmatch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_isolated,
    )
    environment.filters |= {
        name: getattr(wording, name) for name in ("count", "number", "p_value", "percent")
    }
    environment.tests |= {"finite": math.isfinite, "known": lambda value: not math.isnan(value)}
    worded = (
        "summary",
        "number",
        "span",
        "Slice",
        "SYNTHETIC",
        "title_of",
        "label_of",
        "interval",
        "scope_of",
    )
    environment.globals |= {name: getattr(wording, name) for name in worded}
    environment.globals |= {"LEVEL": LEVEL, "scales": scales, "terms": _terms_of("")}
    environment.globals |= {"terms_of": _terms_of, "leading_rates": scales.leading_rates}
    return environment
