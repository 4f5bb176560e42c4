"""Commands that work from a catalog."""

import json
import signal
import sys
from importlib.resources import files
from pathlib import Path

import click

from evenmatch.errors import InputError
from evenmatch_flows import terminal
from evenmatch_flows.cli import options

SCHEMA = "data_catalog.schema.json"
_PORTS = click.IntRange(0, 65535)


@click.command()
@click.argument("folder", type=options.FILE, default=".")
def init(folder: Path) -> None:
    """Write a starter catalog, and its JSON Schema for editors."""
    from evenmatch.catalog.plans import CATALOG
    from evenmatch.catalog.schema import Catalog

    if (folder / CATALOG).exists():
        raise InputError(f"{folder / CATALOG} exists, and is left as it is.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCHEMA).write_text(json.dumps(Catalog.model_json_schema(), indent=1))
    (folder / CATALOG).write_bytes(files("evenmatch.catalog").joinpath(CATALOG).read_bytes())
    terminal.say(f"Wrote {folder / CATALOG}. Name your data in it, then run `evenmatch check`.")


@click.command()
@options.catalog
def check(path: Path) -> None:
    """List every problem in the catalog and its data, without scoring."""
    from evenmatch_flows.checking import check_catalog

    problems, warnings = check_catalog(path)
    for warning in dict.fromkeys(warnings):
        terminal.say(f"Warning: {warning}", style="yellow")
    if problems:
        raise InputError(*dict.fromkeys(problems))
    terminal.say(f"{path} and its data are ready to run.")


@click.command()
@click.argument("study", required=False)
@options.catalog
@options.scheduler
@options.server
def run(study: str | None, path: Path, scheduler: str | None, server: str | None) -> None:
    """Run one of the catalog's studies, or all of them."""
    from evenmatch_flows.server import for_a_run

    with for_a_run(server) as prefect:
        from evenmatch.catalog.plans import read_catalog

        catalog, base = read_catalog(path)
        studies = [study] if study else list(catalog.studies)
        from evenmatch_flows.watching import run_study

        prefect.wait()
        statuses = [x for name in studies for x in run_study(catalog, base, name, scheduler)]
    sys.exit(terminal.gravest(statuses))


@click.command()
@options.catalog
@options.option("--port", "", "On 127.0.0.1.", type=_PORTS, default=4200, show_default=True)
@options.scheduler
@options.server
def serve(path: Path, port: int, scheduler: str | None, server: str | None) -> None:
    """Start Prefect's server and UI, and the catalog's schedules."""
    from evenmatch.catalog.plans import CATALOG, read_catalog
    from evenmatch_flows.server import for_serving, password_file

    catalog = read_catalog(path)[0] if path.exists() or server or path != Path(CATALOG) else None
    with for_serving(server, port) as prefect:
        prefect.wait()
        if not server:
            terminal.say(f"Prefect's UI: {prefect.url.removesuffix('/api')}")
            terminal.say(f"Log in with the line in {password_file()}")
        for name, study in catalog.studies.items() if catalog else ():
            terminal.say(f"{name}: {study.schedule or 'no schedule; start it from the UI'}")
        if catalog is None:
            signal.pause()
        else:
            from evenmatch_flows.watching import serve_studies

            serve_studies(catalog, path, scheduler)


COMMANDS = init, check, run, serve
