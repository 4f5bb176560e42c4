"""Filling the HTML templates. Whatever comes from users is escaped."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from evenmatch.report import wording


def render(template: str, path: Path, **values: Any) -> None:
    path.write_text(_environment().get_template(template).render(values), encoding="utf-8")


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
    environment.tests["finite"] = np.isfinite
    environment.globals |= {
        "summary": wording.summary,
        "span": wording.span,
        "Slice": wording.Slice,
        "SUMMARY_NAMES": wording.SUMMARY_NAMES,
        "SYNTHETIC": wording.SYNTHETIC,
        "LEVEL": wording.LEVEL,
    }
    return environment
