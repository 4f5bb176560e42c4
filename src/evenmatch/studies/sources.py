"""One rally's files: where they are, and reading them as the catalog describes."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from evenmatch.errors import InputError, suggest
from evenmatch.inputs.cohorts import Bands
from evenmatch.inputs.manifests import read_manifest
from evenmatch.inputs.text import column_name
from evenmatch.storage import files
from evenmatch.studies.catalog import Dataset, Study

if TYPE_CHECKING:
    from evenmatch.inputs.comparisons import Comparisons


@dataclass(frozen=True)
class Source:
    """Each file is read once, so a `Source` serves one run. `replace` gives a fresh one."""

    name: str
    dataset: Dataset
    base: str
    _copies: dict[str, Path] = field(default_factory=dict, init=False, compare=False)
    _digests: dict[str, str] = field(default_factory=dict, init=False, compare=False)

    @property
    def has_photos(self) -> bool:
        return not (self.dataset.embeddings or self.dataset.scores)

    def locate(self, path: str) -> str:
        return files.join(self.base, path)

    def inputs(self) -> list[str]:
        """Every file that the dataset names, apart from its photos."""
        named, embeddings = self.dataset, self.dataset.embeddings
        listed = [
            named.manifest,
            named.pairs,
            named.ofiq,
            named.exclusions,
            named.suite,
            *named.scores,
        ]
        listed += embeddings.values() if isinstance(embeddings, dict) else [embeddings]
        return [self.locate(path) for path in listed if path]

    def digest(self, path: str) -> str:
        location = self.locate(path)
        try:
            if location not in self._digests:
                self._digests[location] = files.digest(location)
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"{location}: {error.strerror or 'No such file'}.") from None
        return self._digests[location]

    def digests(self, *keys: str) -> dict[str, str]:
        """Of the files that the dataset names under these keys."""
        named = {key: getattr(self.dataset, key) for key in keys}
        paths = {key: [given] if isinstance(given, str) else given for key, given in named.items()}
        return {key: " ".join(map(self.digest, given)) for key, given in paths.items() if given}

    def file(self, path: str) -> Path:
        if path not in self._copies:
            self._copies[path] = files.local_copy(self.locate(path))
        return self._copies[path]

    @cached_property
    def manifest(self) -> pd.DataFrame | None:
        named = self.dataset
        if not named.manifest:
            return None
        folders = Path(self.locate(named.folders)) if named.folders else None
        return read_manifest(
            self.file(named.manifest),
            columns=named.columns,
            values=named.values,
            encoding=named.encoding,
            folders=folders,
        )

    @cached_property
    def naming(self) -> str:
        """A digest of all the ways in which other files may refer to the manifest's rows."""
        names = ["sample", "subject", "path", column_name(self.dataset.roles or "role")]
        return files.fingerprint(None if self.manifest is None else self.manifest.filter(names))

    def cohort_columns(self, study: Study, table: pd.DataFrame) -> tuple[list[str], Bands]:
        """The study's `by` and `bands`. A mated-check dataset need not carry every label."""
        by = [c for c in map(column_name, study.by) if c in table or self.name != study.mated]
        bands = {column_name(name): edges for name, edges in study.bands.items()}
        if unused := bands.keys() - set(map(column_name, study.by)):
            raise InputError(f"There are bands for {unused.pop()!r}, which is not in `by`.")
        return by, {name: edges for name, edges in bands.items() if name in by}

    def photo_locations(self, table: pd.DataFrame) -> list[str]:
        if "path" not in table:
            raise InputError(
                f"{table.attrs['source']}: no column 'path', which photos need. "
                "Add one, or give embeddings or scores."
            )
        folder = files.parent(self.locate(self.dataset.manifest or ""))
        # A manifest on this machine cannot send the run to a server.
        return [
            files.join(folder, path) if path and not files.is_url(path) else ""
            for path in table["path"]
        ]

    def matchers(self) -> list[str]:
        """The matchers that the files themselves name."""
        named = self.dataset
        if isinstance(named.embeddings, dict):
            return list(named.embeddings)
        if len(named.scores) != 1 or named.score_column or "score" in named.columns:
            return named.score_column
        from evenmatch.inputs.scores import score_columns

        columns = score_columns(self.file(named.scores[0]), encoding=named.encoding)
        return columns if len(columns) > 1 and "score" not in columns else []

    def embeddings_for(self, matcher: str) -> str | None:
        named = self.dataset.embeddings
        if not isinstance(named, dict):
            return named
        if matcher not in named:
            raise InputError(
                f"Dataset {self.name!r} has no embeddings from {matcher!r}. "
                f"{suggest(matcher, named)}"
            )
        return named[matcher]

    def scores(self, matcher: str, by: list[str]) -> "Comparisons":
        from evenmatch.inputs.scores import read_scores

        named = self.dataset
        return read_scores(
            [self.file(path) for path in named.scores],
            self.manifest,
            by=by,
            column=matcher if self.matchers() else None,
            columns=named.columns,
            values=named.values,
            roles=named.roles or "role",
            encoding=named.encoding,
        )
