"""The catalog's studies as Prefect deployments, with their schedules."""

import os
import signal
from pathlib import Path

from evenmatch.storage.store import slug
from evenmatch.studies.catalog import Catalog


def serve_studies(catalog: Catalog | None, path: Path, scheduler: str | None) -> None:
    """Block until stopped. A study without a schedule can still be started from the UI."""
    if catalog is None:
        signal.pause()
        return
    from prefect import serve
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType
    from tzlocal import get_localzone_name

    from evenmatch_flows.watching import tick

    # Each tick's process inherits these. As parameters, Prefect would store them.
    os.environ["EVENMATCH_CATALOG"] = str(path.resolve())
    os.environ.update({"EVENMATCH_SCHEDULER": scheduler} if scheduler else {})
    deployments = [
        tick.to_deployment(
            slug(name),
            schedule=Cron(study.schedule, timezone=get_localzone_name())
            if study.schedule
            else None,
            parameters={"study": name},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for name, study in catalog.studies.items()
    ]
    # The limit is this process's own. One held by the server would outlast a killed run.
    serve(*deployments, limit=1, print_starting_message=False)  # type: ignore[arg-type]
