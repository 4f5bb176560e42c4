"""Audit face matchers for demographic differentials, and correct them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenmatch.errors import InputError
from evenmatch.privacy import switch_off_telemetry

if TYPE_CHECKING:
    from evenmatch.api import audit, audit_scores, fit
    from evenmatch.report import plot
    from evenmatch.runs.folder import open_results
    from evenmatch.transforms import Transform, load_transform

__all__ = [
    "InputError",
    "Transform",
    "audit",
    "audit_scores",
    "fit",
    "load_transform",
    "open_results",
    "plot",
]

# Loaded on first use, so that the command line and Dask workers start quickly.
_HOMES = {
    **dict.fromkeys(["audit", "audit_scores", "fit"], "evenmatch.api"),
    **dict.fromkeys(["Transform", "load_transform"], "evenmatch.transforms"),
    "open_results": "evenmatch.runs.folder",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("evenmatch.report.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'evenmatch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


switch_off_telemetry()
