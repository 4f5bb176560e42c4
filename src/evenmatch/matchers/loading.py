"""From a name or a matcher file to a description of the matcher. No network is loaded here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenmatch.errors import InputError, suggest
from evenmatch.inputs.documents import read_document
from evenmatch.matchers.networks import DETECTOR, NETWORKS
from evenmatch.matchers.plugins import Plugin, load_plugin, plugin_names
from evenmatch.matchers.schema import Detector, MatcherFile, Recognizer
from evenmatch.matchers.weights import Weights, digest, published_weights

# Raised whenever decoding, detection or alignment would give other pixels for ordinary photos.
PREPARATION_VERSION = 1


@dataclass(frozen=True)
class Locator:
    """A face detector and its settings."""

    weights: Weights
    settings: Detector

    @property
    def provenance(self) -> dict[str, Any]:
        return _describe(self.weights, self.settings)


@dataclass(frozen=True)
class Embedder:
    """A recognition network, its preprocessing, and where it runs."""

    weights: Weights
    settings: Recognizer
    providers: tuple[str, ...]


@dataclass(frozen=True)
class Matcher:
    name: str
    engine: Embedder | Plugin
    locator: Locator | None = None
    folder: Path | None = None  # of the matcher file

    @property
    def is_opaque(self) -> bool:
        """Whether templates are bytes that only `compare` can score."""
        return isinstance(self.engine, Plugin) and self.engine.is_opaque

    @property
    def needs_face(self) -> bool:
        """Whether a template depends on our detector's finding a face."""
        return isinstance(self.engine, Embedder) and self.engine.settings.crop != "aligned"

    @property
    def provenance(self) -> dict[str, Any]:
        return {"name": self.name, "fingerprint": self.fingerprint, **self._ingredients()}

    @property
    def fingerprint(self) -> str:
        """A digest of all that templates depend on, which names and paths are not."""
        return digest(self._ingredients())

    def compare(self, probe: bytes, reference: bytes) -> float:
        """Score two opaque templates. Higher is more alike; NaN is a failed comparison."""
        if not (isinstance(self.engine, Plugin) and self.is_opaque):
            raise TypeError(f"{self.name} makes embeddings, which are compared by their cosine.")
        return self.engine.compare(probe, reference)

    def _ingredients(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"preparation": PREPARATION_VERSION}
        if isinstance(self.engine, Plugin):
            return parts | {"plugin": dict(self.engine.identity)}
        if self.locator and self.needs_face:
            parts["detector"] = self.locator.provenance
        described = _describe(self.engine.weights, self.engine.settings)
        return parts | {"recognizer": described | {"providers": list(self.engine.providers)}}


def load_matcher(name_or_file: str | Path, *, providers: Sequence[str] = ()) -> Matcher:
    """Describe a built-in matcher, an installed plug-in, or the matcher in a file.

    `providers` are onnxruntime's execution providers for the recogniser; the default is the CPU.
    Raises InputError if the matcher is unknown, its file is faulty or a network is missing.
    """
    name, path = str(name_or_file), Path(name_or_file).expanduser()
    built_in = [name for name, network in NETWORKS.items() if network.recognizer]
    if name in built_in:
        network, yunet = NETWORKS[name], Detector(kind="yunet", file=NETWORKS[DETECTOR].file)
        settings = Recognizer(file=network.file, **network.recognizer or {})
        described = MatcherFile(name=name, detector=yunet, recognizer=settings)
        recognizer = published_weights(name)
        detector: Weights | None = published_weights(DETECTOR, fetched_by=name)
    elif name in plugin_names():
        if providers:
            raise InputError(f"{name} is a plug-in, so execution providers do not apply to it.")
        return Matcher(name, load_plugin(name))
    elif path.is_file() or path.suffix in (".yaml", ".yml"):
        if path.suffix == ".onnx":
            raise InputError(f"{path} is a network. Name a matcher file (YAML) that describes it.")
        described = read_document(path, MatcherFile)
        recognizer = _beside(path, "recognizer", described.recognizer.file)
        locating = described.detector
        detector = _beside(path, "detector", locating.file) if locating else None
    else:
        known = suggest(name, [*built_in, *plugin_names()])
        raise InputError(f"{name!r} is no built-in matcher, plug-in or matcher file. {known}")
    return Matcher(
        described.name,
        Embedder(recognizer, described.recognizer, tuple(providers) or ("CPUExecutionProvider",)),
        Locator(detector, described.detector) if detector and described.detector else None,
        None if name in built_in else path.parent.resolve(),
    )


def _beside(matcher_file: Path, key: str, file: str) -> Weights:
    path = matcher_file.parent / Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"{matcher_file}: {key}.file: put {path.name} in {path.parent.resolve()}.")
    return Weights.at(path)


def _describe(weights: Weights, settings: Detector | Recognizer) -> dict[str, Any]:
    return {"sha256": weights.sha256, **settings.model_dump(mode="json", exclude={"file"})}
