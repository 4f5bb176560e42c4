"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Any

import click

FILE = click.Path(path_type=Path)


def option(name: str, value: str, about: str, **more: Any) -> Any:
    return click.option(*name.split(), metavar=value or None, help=about, **more)


def _from_environment(name: str, value: str, about: str, **more: Any) -> Any:
    return option(name, value, about, envvar=f"EVENMATCH_{name.split()[0][2:].upper()}", **more)


several = partial(option, multiple=True)
_LIMITS = "As in fmr_ratio=3,fnmr=0.01; or the preset nist-800-63a."
limits = several("--limits", "LIMITS", _LIMITS)
_CATALOG = {"type": FILE, "default": "data_catalog.yaml", "show_default": True}
catalog = _from_environment("--catalog path", "", "The catalog.", **_CATALOG)
scheduler = _from_environment(
    "--scheduler", "tcp://HOST:PORT", "Embed and score on this Dask cluster."
)
server = _from_environment("--server", "URL", "Use this Prefect API, not one on this machine.")
