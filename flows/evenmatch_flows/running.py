"""One run as a Prefect flow: take the folder's lock, run the pipeline, say how it ended."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow, get_client
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Completed, Crashed, Failed, State

from evenmatch.errors import InputError
from evenmatch.runs.folder import RunFolder
from evenmatch.runs.home import remember_run
from evenmatch.storage import files, photos
from evenmatch.storage.store import Facts, Output, Store
from evenmatch.studies.plans import Plan
from evenmatch.workers import Workers
from evenmatch_flows import terminal
from evenmatch_flows.cluster import connected
from evenmatch_flows.pipeline import audit_study
from evenmatch_flows.statuses import BREACHED, DONE, STATE_NAMES, status_after, status_of
from evenmatch_tasks.artifacts import ProgressArtifacts
from evenmatch_tasks.exporting import Export, export
from evenmatch_tasks.publishing import report
from evenmatch_tasks.session import Session

BREACH_EVENT = "evenmatch.limit.breached"


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    facts: Facts = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    error: Exception | None = None

    @property
    def status(self) -> int:
        return status_of(self.error) if self.error else status_after(self.facts["verdict"])


def run_plan(plan: Plan, *, scheduler: str | None = None, wanted: Export | None = None) -> Outcome:
    folder = RunFolder(plan.folder)
    try:
        with _tidied(plan), folder.locked(terminal.say_waiting), terminal.progress_bars() as bars:
            folder.refuse_foreign()
            remember_run(plan.folder, plan.store)
            store, in_ui = Store(plan.store).open(), ProgressArtifacts()

            def progress(stage: str, done: int, total: int) -> None:
                bars(stage, done, total)
                in_ui(stage, done, total)

            with connected(scheduler, store) as client:
                session = Session(plan, store, Workers(client=client, progress=progress))
                with session.resources:
                    facts = _as_flow(session, wanted)
            return Outcome(plan, facts, list(session.outputs.values()))
    except Exception as error:
        return Outcome(plan, error=error)


def _as_flow(session: Session, wanted: Export | None) -> Facts:
    facts: Facts = {}

    def work() -> State:
        _take_over(session.plan.folder)
        audits = audit_study(session)
        if wanted:
            export(session, audits[0], wanted)
        facts.update(report(session, audits))
        return _ending(session.plan, facts)

    # It takes no parameters, since Prefect would store their paths.
    @flow(name="evenmatch audit", flow_run_name=lambda: session.plan.name, persist_result=False)
    def audit() -> State:
        """Ingest, gate, embed, score, fit, validate and report."""
        return session.privately(work)

    state = audit(return_state=True)
    (RunFolder(session.plan.folder).private / "flow_run.json").unlink(missing_ok=True)
    if not facts:
        raise session.failure or RuntimeError(state.message)
    return facts


def _ending(plan: Plan, facts: Facts) -> State:
    if (status := status_after(facts["verdict"])) == DONE:
        return Completed() if facts["is_new"] else Completed(name="NothingNew")
    if status != BREACHED:
        return Failed(
            name=STATE_NAMES[status], message=". ".join(one for one, _ in facts["limits"])
        )
    resource = {
        "prefect.resource.id": f"evenmatch.study.{plan.study_name}",
        "prefect.resource.name": plan.name,
    }
    emit_event(BREACH_EVENT, resource, payload={"breaches": facts["breaches"]})
    return Failed(name=STATE_NAMES[status], message=" ".join(facts["breaches"]))


def _take_over(folder: Path) -> None:
    """A run that was killed outright still shows as running. Holding its lock proves it is not."""
    note = RunFolder(folder).private / "flow_run.json"
    if killed := files.read_json(note):
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            crashed: State[Any] = Crashed(message="It was stopped, and a later run took over.")
            client.set_flow_run_state(UUID(killed), crashed, force=True)
    files.write_json(note, flow_run.id)


@contextmanager
def _tidied(plan: Plan) -> Iterator[None]:
    """Bad input leaves nothing in a folder that was new, except work on photos, which is slow."""
    ours = [
        RunFolder(plan.folder).private,
        *([] if files.is_url(plan.store) else [Path(plan.store)]),
    ]
    new = [path for path in ours if not path.exists()]
    new_parents = [path for path in (plan.folder, *plan.folder.parents) if not path.exists()]
    try:
        yield
    except InputError:
        is_shared = plan.folder != plan.output  # other runs may have begun to use the store
        if not files.listing(f"{plan.store}/{photos.FOLDER}") and not RunFolder(plan.folder).record:
            for path in new[: 1 if is_shared else None]:
                shutil.rmtree(path, ignore_errors=True)
            for path in new_parents:
                with suppress(OSError):
                    path.rmdir()
        raise
