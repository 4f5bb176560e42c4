"""Filling the HTML templates. Whatever comes from users is escaped."""

import math
from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenmatch.measures.chance import LEVEL
from evenmatch.verdicts import wording


def render(name: str, folder: Path, **values: Any) -> None:
    page = _environment().get_template(name).render(values)
    (folder / name).write_text(page, encoding="utf-8")


def data_url(content: bytes, kind: str = "image/svg+xml") -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenmatch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        name: getattr(wording, name) for name in ("count", "number", "p_value", "percent")
    }
    environment.tests |= {"finite": math.isfinite, "known": lambda value: not math.isnan(value)}
    environment.globals |= {
        "summary": wording.summary,
        "number": wording.number,
        "span": wording.span,
        "Slice": wording.Slice,
        "SYNTHETIC": wording.SYNTHETIC,
        "LEVEL": LEVEL,
    }
    return environment
