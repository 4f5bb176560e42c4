"""Every problem in a catalog and its data, without Prefect, enrolling or scoring."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.documents import salvage_document
from evenmatch.photos import enrol as try_networks
from evenmatch.roles import SAME_SET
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
from evenmatch_tasks.session import Session


@dataclass
class Checker:
    """Goes on after each problem, as far as what follows does not depend on it."""

    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def check(self, path: Path) -> None:
        require_catalog(path)
        catalog, self.problems = salvage_document(path, Catalog)
        if catalog is None:
            return
        for study in catalog.studies:
            with self._noting():
                for plan in plans_for(catalog, str(path.resolve().parent), study):
                    self._plan(plan)

    def _plan(self, plan: Plan) -> None:
        with tempfile.TemporaryDirectory(prefix="evenmatch-") as scratch, self._noting():
            session = Session(plan, Store(scratch), Workers(), is_check=True)
            with self._noting():
                transform_in_use(session)
            for matcher in plan.matchers():
                with session.resources:
                    found = [self._rally(session, source, matcher) for source in plan.sources]
                if all(found):
                    self._splits(session, {rally.name: rally for rally in found if rally})

    def _rally(self, session: Session, source: Source, matcher: str) -> Rally | None:
        known = len(self.problems)
        for path in source.inputs():
            with self._noting():
                source.digest(path)
        is_all_there = len(self.problems) == known
        with self._noting():
            if source.has_photos:
                work = session.photo_work(source, matcher)
                try_networks([], matcher=work.matcher, assessor=work.assessor)
            elif source.dataset.scores and is_all_there:
                session.score_file(source, matcher)
        with self._noting():
            rally = enrol(session, source, matcher)
            pair_list(rally)
            self.warnings += rally.population.notes
            if source.has_photos and len(rows := rally.labels.index[rally.photo == ""]):
                self.warnings.append(
                    f"{source_of(rally.labels)}: {len(rows):,} photos cannot be opened, and will "
                    f"fail to enrol (rows {', '.join(map(str, rows[:10]))})."
                )
            return rally
        return None

    def _splits(self, session: Session, by_source: dict[str, Rally]) -> None:
        rallies = {
            name: pooled(name, [by_source[source.name] for source in sources])
            for name, sources in session.plan.rallies.items()
        }
        for trial in trials_of(session.plan.study, rallies):
            if trial.fit and trial.judged[0][1] == SAME_SET:  # halves need no check
                with self._noting():
                    check_splits(session, trial.fit, trial)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.problems
