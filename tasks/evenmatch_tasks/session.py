"""What one run's tasks share, and the wrapper that makes a function a Prefect task.

Prefect stores parameters, exception messages and artifacts. So a task's errors stay in the session,
and Prefect is told only their kind.
"""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from uuid import UUID

from evenmatch.errors import InputError
from evenmatch.inputs.comparisons import Comparisons
from evenmatch.matchers import Matcher, load_matcher
from evenmatch.quality import load_assessor
from evenmatch.storage import files
from evenmatch.storage.photos import PhotoWork
from evenmatch.storage.store import Facts, Output, Store, slug
from evenmatch.studies.plans import Plan
from evenmatch.studies.sources import Source
from evenmatch.workers import Workers
from evenmatch_schemas.contract import BrokenContract
from evenmatch_tasks import artifacts

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = [1.0, 5.0]
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)

task_runs: list[UUID] = []  # of this process, so that it can wait until the server has them all


class StageFailed(Exception):
    """All that Prefect learns of an error."""


@dataclass(eq=False)
class Session:
    plan: Plan
    store: Store
    workers: Workers
    is_check: bool = False  # outside Prefect, and without enrolling photos
    failure: Exception | None = None
    outputs: dict[tuple[str, ...], Output] = field(default_factory=dict)
    resources: ExitStack = field(default_factory=ExitStack)
    _held: dict[Any, Any] = field(default_factory=dict)

    @property
    def place(self) -> str:
        """The run's own part of the store."""
        plan = self.plan
        # A store that the user names may serve other catalogs too.
        apart = files.fingerprint(str(plan.folder))[:8] if plan.catalog.store else None
        return f"runs/{slug('.'.join(filter(None, (plan.study_name, plan.arrival, apart))))}"

    def keep(
        self,
        about: tuple[str, ...],
        inputs: Any,
        make: Callable[[str], Facts],
        *,
        keeps_parts: bool = False,
    ) -> Output:
        """`about` ends with the stage's name, and says where in the store its output goes."""
        place = f"{self.place}/{slug('.'.join(about[:-1]))}/{about[-1]}"
        output = self.store.keep(place, inputs, make, keeps_parts=keeps_parts)
        self.outputs[about] = output
        if not self.is_check:
            artifacts.show_contracts(", ".join(about[:-1]), output.facts.get("contracts", []))
        return output

    def hold(self, key: Any, make: Callable[[], T]) -> T:
        """Make a value once for the run."""
        if key not in self._held:
            self._held[key] = make()
        return self._held[key]

    def matcher(self, name: str) -> Matcher:
        entry = self.plan.matcher_entry(name)
        return self.hold(
            ("matcher", name), lambda: load_matcher(entry.use, providers=entry.providers)
        )

    def photo_work(self, source: Source, name: str) -> PhotoWork:
        gate, matcher = self.plan.study.gate, self.matcher(name)
        is_ours = gate is not None and not (source.dataset.ofiq or source.dataset.compliant)
        return PhotoWork(self.store, matcher, load_assessor(matcher, gate) if is_ours else None)

    def score_file(self, source: Source, matcher: str) -> Comparisons:
        def read() -> Comparisons:
            return self.resources.enter_context(source.scores(matcher, self.plan.study.by))

        return self.hold(("scores", source.name, matcher), read)

    def privately(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except StageFailed:
            raise
        except Exception as error:
            self.failure = error
        # Raised out here, so that it carries no trace of the error.
        if isinstance(self.failure, BrokenContract):
            artifacts.show_broken(self.failure.contract, self.failure.broken)
        kind = "Bad input" if isinstance(self.failure, InputError) else type(self.failure).__name__
        raise StageFailed(f"{kind}. The details are on the terminal, as they may name people.")

    def may_pass(self, *_: Any) -> bool:
        return isinstance(self.failure, OSError) and self.failure.errno not in _LASTING


def stage(
    name: str,
) -> Callable[[Callable[Concatenate[Session, P], T]], Callable[Concatenate[Session, P], T]]:
    """The task's run is named after the first argument that follows the session."""

    def decorate(
        work: Callable[Concatenate[Session, P], T],
    ) -> Callable[Concatenate[Session, P], T]:
        @wraps(work)
        def as_task(session: Session, /, *args: P.args, **kwargs: P.kwargs) -> T:
            if session.is_check:
                return work(session, *args, **kwargs)
            from prefect import Task
            from prefect.cache_policies import NO_CACHE
            from prefect.runtime import task_run

            # A closure keeps Prefect from walking and hashing the arguments.
            def run() -> T:
                task_runs.append(UUID(task_run.id))
                return session.privately(lambda: work(session, *args, **kwargs))

            about = getattr(args[0], "name", session.plan.name)
            task: Any = Task(
                run,
                name=name,
                description=work.__doc__,
                task_run_name=lambda: f"{name}: {about}",
                cache_policy=NO_CACHE,
                persist_result=False,
                retries=len(_RETRY_SECONDS),
                retry_delay_seconds=_RETRY_SECONDS,
                retry_condition_fn=session.may_pass,
            )
            return task()

        return as_task

    return decorate
