"""Every problem in a catalog and its data, without Prefect, enrolling or scoring."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenmatch.errors import InputError
from evenmatch.inputs.documents import salvage_document
from evenmatch.storage.store import Store
from evenmatch.studies.catalog import Catalog
from evenmatch.studies.plans import Plan, plans_for, require_catalog
from evenmatch.studies.rallies import Rally, pooled
from evenmatch.studies.scoring import pair_list
from evenmatch.studies.sources import Source
from evenmatch.studies.trials import trials_of
from evenmatch.workers import Workers
from evenmatch_flows.pipeline import enrol
from evenmatch_tasks.correction import check_splits, transform_in_use
from evenmatch_tasks.ingestion import score_file_of
from evenmatch_tasks.session import Session


class Checker:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.warnings: list[str] = []

    def check(self, path: Path) -> None:
        require_catalog(path)
        catalog, self.problems = salvage_document(path, Catalog)
        for study in catalog.studies if catalog else ():
            with self._noting():
                for plan in plans_for(catalog, str(path.resolve().parent), study):  # type: ignore[arg-type]
                    self._check_plan(plan)
        self.problems, self.warnings = (
            list(dict.fromkeys(self.problems)),
            list(dict.fromkeys(self.warnings)),
        )

    def _check_plan(self, plan: Plan) -> None:
        with tempfile.TemporaryDirectory(prefix="evenmatch-") as scratch, self._noting():
            session = Session(plan, Store(scratch), Workers(), is_check=True)
            with self._noting():
                transform_in_use(session)
            for matcher in plan.matchers():
                with session.resources:
                    found = {
                        source.name: self._rally(session, source, matcher)
                        for source in plan.sources
                    }
                if all(found.values()):
                    rallies = {
                        name: pooled(name, [found[s.name] for s in parts])
                        for name, parts in plan.rallies.items()
                    }  # type: ignore[misc]
                    for trial in (
                        trials_of(plan.study, rallies) if plan.study.fit or len(rallies) > 1 else ()
                    ):
                        with self._noting():
                            if trial.fit and trial.fit in rallies.values():
                                check_splits(session, trial.fit, trial)

    def _rally(self, session: Session, source: Source, matcher: str) -> Rally | None:
        for path in source.inputs():
            with self._noting():
                source.digest(path)
        with self._noting():
            if source.has_photos:
                session.matcher(matcher)
        with self._noting():
            if source.dataset.scores:
                score_file_of(session, source, matcher)
        with self._noting():
            rally = enrol(session, source, matcher)
            pair_list(rally)
            self.warnings += rally.population.notes
            if source.has_photos and len(rows := rally.labels.index[rally.photo == ""]):
                shown = ", ".join(map(str, rows[:10]))
                self.warnings.append(
                    f"{rally.labels.attrs['source']}: {len(rows):,} photos cannot be opened, and will fail to enrol (rows {shown})."
                )
            return rally
        return None

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.problems
