"""Vendors' matchers, installed as packages that declare an `evenmatch.matchers` entry point."""

import math
import threading
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from evenmatch.errors import InputError

GROUP = "evenmatch.matchers"


@dataclass(frozen=True)
class Plugin:
    name: str
    is_opaque: bool
    identity: tuple[tuple[str, str], ...]

    def instance(self) -> Any:
        return _instance(self, threading.get_ident())

    def compare(self, probe: bytes, reference: bytes) -> float:
        vendor = self.instance()
        try:
            score = float(vendor.compare(probe, reference))
        except Exception:
            return math.nan
        return score if math.isfinite(score) else math.nan


def plugin_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_plugin(name: str) -> Plugin:
    if name not in plugin_names():
        raise InputError(f"The plug-in {name!r} is not installed on this machine.")
    entry = entry_points(group=GROUP)[name]
    try:
        vendor = entry.load()
    except Exception as error:
        raise InputError(f"The plug-in {name!r} cannot be imported: {error!r}") from None
    if lacking := [part for part in ("version", "make_template") if not hasattr(vendor, part)]:
        raise InputError(f"The plug-in {name!r} ({entry.value}) lacks {' and '.join(lacking)}.")
    identity = {
        "class": entry.value,
        "version": str(vendor.version),
        "package": f"{entry.dist.name} {entry.dist.version}" if entry.dist else "",
    }
    return Plugin(name, hasattr(vendor, "compare"), tuple(identity.items()))


@cache
def _instance(plugin: Plugin, thread: int) -> Any:
    if load_plugin(plugin.name) != plugin:
        raise InputError(f"This machine has another version of the plug-in {plugin.name!r}.")
    try:
        return entry_points(group=GROUP)[plugin.name].load()()
    except Exception as error:
        raise InputError(f"The plug-in {plugin.name!r} failed to start: {error!r}") from None
