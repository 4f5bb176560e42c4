"""A study's runs, for whatever is new: on the command line, and at each tick of a schedule."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect import flow, serve
from prefect.schedules import Cron
from prefect.states import Completed, Failed, State
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from evenmatch.catalog.plans import CATALOG, Plan, output_of, plans_for, read_catalog
from evenmatch.catalog.schema import Catalog
from evenmatch.errors import InputError
from evenmatch.runs.arrivals import Logbook, Snapshot, snapshot
from evenmatch.runs.drift import compare, runs_under
from evenmatch.storage.store import slug
from evenmatch_flows import terminal
from evenmatch_flows.endings import STATE_NAMES, status_of
from evenmatch_flows.pipeline import audit_study
from evenmatch_flows.terminal import Status, gravest
from evenmatch_tasks.stage import UNREADABLE

_STILL = {
    Status.BREACHED: " A limit is still not met.",
    Status.UNDECIDED: " A limit is still undecided or not measured.",
}


@flow(name="evenmatch watch", flow_run_name="tick: {study}", persist_result=False)
def tick(study: str) -> State:
    """Audit whatever is new for the study. The catalog is the one named by EVENMATCH_CATALOG."""
    os.umask(0o077)
    try:
        catalog, base = read_catalog(Path(os.environ.get("EVENMATCH_CATALOG", CATALOG)))
        scheduler = os.environ.get("EVENMATCH_SCHEDULER")
        statuses = run_study(catalog, base, study, scheduler, is_tick=True)
    except Exception as error:  # its message may hold paths, which Prefect would store
        terminal.say_error(error)
        return Failed(message="The catalog cannot be used. The details are on the terminal.")
    if not statuses:
        return Completed(name="NothingNew")
    if (status := gravest(statuses)) == Status.DONE:
        return Completed()
    return Failed(name=STATE_NAMES.get(status, "Failed"))


def serve_studies(catalog: Catalog, path: Path, scheduler: str | None) -> None:
    """Offer each study as a deployment, until stopped. One with no schedule starts from the UI."""
    # Each tick's process inherits these. As parameters, Prefect would store them.
    os.environ["EVENMATCH_CATALOG"] = str(path.resolve())
    os.environ.update({"EVENMATCH_SCHEDULER": scheduler} if scheduler else {})
    deployments, zone = [], get_localzone_name()
    for name, study in catalog.studies.items():
        cron = Cron(study.schedule, timezone=zone) if study.schedule else None
        how: Any = {"parameters": {"study": name}, "entrypoint_type": EntrypointType.MODULE_PATH}
        deployments.append(tick.to_deployment(slug(name), schedule=cron, **how))
    # The limit is this process's own. One held by the server would outlast a killed run.
    serve(*deployments, limit=1, print_starting_message=False)  # type: ignore[arg-type]


def run_study(
    catalog: Catalog, base: str, study: str, scheduler: str | None, *, is_tick: bool = False
) -> list[Status]:
    """Return each run's exit status. One that fails does not stop the others."""
    statuses, plans = dict[str, Status](), plans_for(catalog, base, study)
    if not plans and not is_tick:
        terminal.say(f"{study}: no folder matches its pattern yet.")
    has_news = _run_due(plans, statuses, scheduler, is_tick=is_tick)
    if has_news:  # a first rally that was audited anew moves the others' frozen threshold
        moved = [plan for plan in plans if Logbook(plan).has_moved()]
        _run_due(moved, statuses, scheduler, is_tick=True)
        _index(output_of(catalog, base))
    return list(statuses.values())


def _run_due(
    plans: list[Plan], statuses: dict[str, Status], scheduler: str | None, *, is_tick: bool
) -> bool:
    has_news = False
    for plan, seen, known in _triage(plans, is_tick=is_tick):
        if known is not None:
            terminal.say(f"{plan.name}: nothing new.{_STILL.get(known, '')}")
            statuses[plan.name] = known
            continue
        state = audit_study(plan, scheduler, return_state=True)
        statuses[plan.name] = status = status_of(state)
        has_news |= (is_published := status not in (Status.FAILED, Status.BAD_INPUT))
        # A file that is there, but would not open, may open at the next tick.
        may_pass = seen and not seen.incomplete and str(state.message).startswith(UNREADABLE)
        if seen and status != Status.FAILED and not may_pass:
            Logbook(plan).close(seen, status, is_published=is_published)
    return has_news


def _triage(
    plans: list[Plan], *, is_tick: bool
) -> Iterator[tuple[Plan, Snapshot | None, Status | None]]:
    """Yield the runs that are due, and on the command line also the statuses of the others."""
    due = []
    for plan in plans:
        if not is_tick and not any(source.dataset.pattern for source in plan.sources):
            yield plan, None, None
            continue
        seen = snapshot(plan)
        known = Logbook(plan).ending(seen)
        if known is None or (known == Status.BAD_INPUT and not is_tick):
            due.append((plan, seen))
        elif not is_tick:
            yield plan, seen, Status(known)
    if due:
        since = max(Logbook(plan).entry(seen)["since"] for plan, seen in due)
        time.sleep(max(since + plans[0].catalog.settle_seconds - time.time(), 0))
    for plan, seen in due:
        awaited = Logbook(plan).awaited(seen)
        rest = {n: tuple(x for x in xs if x.name not in awaited) for n, xs in plan.rallies.items()}
        if snapshot(plan) != seen or not all(rest.values()):
            terminal.say(
                f"{plan.name}: files are missing or still changing, so it is left for later."
            )
        elif Logbook(plan).ending(seen) is None or not is_tick:
            yield replace(plan, rallies=rest), None if awaited else seen, None


def _index(output: Path) -> None:
    try:
        compare(runs_under(output), output)
    except InputError as error:
        terminal.say(f"No index page was written. {error}")
