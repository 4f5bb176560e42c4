"""Ingestion: a source's rows, less those who withdrew, and with the review's decisions applied."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evenmatch.curation.review import apply_decisions
from evenmatch.inputs.text import column_name
from evenmatch.runs.home import is_forgotten
from evenmatch.storage.datasets import load_stage, save_stage
from evenmatch.storage.photos import Photo
from evenmatch.studies.sources import Source


@dataclass(frozen=True, eq=False)
class Samples:
    table: pd.DataFrame  # text, indexed by the row's number in the file
    place: np.ndarray  # each row's position in the file, for joins by position
    is_excluded: np.ndarray
    photo: np.ndarray  # digests; blank where there is no photo to read
    withdrawn: int = 0  # how many rows are missing for lack of consent

    @classmethod
    def of(cls, source: Source, table: pd.DataFrame, by: Sequence[str]) -> "Samples":
        is_excluded, has_withdrawn = np.zeros(len(table), bool), is_forgotten(table["subject"])
        if path := source.dataset.exclusions:
            labels = [*map(column_name, by)]
            table, is_excluded = apply_decisions(
                table, source.file(path), dataset=source.name, labels=labels
            )
        place = np.flatnonzero(~has_withdrawn & ~is_forgotten(table["subject"]))
        return cls(
            table.iloc[place],
            place,
            is_excluded[place],
            np.full(len(place), "", object),
            len(table) - len(place),
        )

    @cached_property
    def used(self) -> "Samples":
        rows = ~self.is_excluded
        return Samples(self.table[rows], self.place[rows], self.is_excluded[rows], self.photo[rows])

    def photos(self, source: Source) -> list[Photo]:
        locations = source.photo_locations(self.table)
        return list(map(Photo, self.photo, locations, self.table["subject"]))

    def save(self, location: str) -> None:
        arrays = {"row": self.table.index, "column": self.table.columns, "cell": self.table}
        arrays |= {name: getattr(self, name) for name in ("place", "is_excluded", "photo")}
        save_stage("samples", location, arrays, {"table": self.table.attrs})

    @classmethod
    def load(cls, location: str) -> "Samples":
        arrays, attrs = load_stage("samples", location)
        table = pd.DataFrame(arrays["cell"], arrays["row"], arrays["column"], "str")
        table.attrs = attrs["table"]
        return cls(table, arrays["place"], arrays["is_excluded"], arrays["photo"])
