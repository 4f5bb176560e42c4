"""Options that several commands share."""

from pathlib import Path

import click

FILE = click.Path(path_type=Path)

catalog = click.option(
    "--catalog",
    "path",
    type=FILE,
    default="data_catalog.yaml",
    envvar="EVENMATCH_CATALOG",
    show_default=True,
    help="The catalog.",
)
scheduler = click.option(
    "--scheduler",
    metavar="tcp://HOST:PORT",
    envvar="EVENMATCH_SCHEDULER",
    help="Embed and score on this Dask cluster.",
)
server = click.option(
    "--server",
    metavar="URL",
    envvar="EVENMATCH_SERVER",
    help="Use this Prefect server's API instead of one on this machine.",
)
