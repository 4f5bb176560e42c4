"""Commands that need no catalog."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evenmatch.errors import InputError
from evenmatch_flows.cli import options
from evenmatch_flows.cli.options import FILE

if TYPE_CHECKING:
    from evenmatch.catalog.plans import Plan
    from evenmatch_flows.server import Server


@click.command()
@click.option(
    "--out", type=FILE, default="evenmatch-demo", show_default=True, help="Where it goes."
)
@options.server
def demo(out: Path, server: str | None) -> None:
    """Run the whole flow on generated rallies."""
    from evenmatch_flows.server import for_a_run

    with for_a_run(server) as prefect:
        from dataclasses import replace

        from evenmatch.catalog.demo import write_demo
        from evenmatch.catalog.plans import plans_for, read_catalog
        from evenmatch.runs.folder import RunFolder

        with RunFolder(out).locked():
            catalog, base = read_catalog(write_demo(out / "synthetic_rallies"))
        [plan] = plans_for(catalog, base, *catalog.studies)
        status = _run(replace(plan, folder=plan.output), prefect)
    sys.exit(status)


@click.command()
@click.argument("manifest", required=False)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMNS",
    help="The columns that make a cohort, as in race,gender.",
)
@click.option("--out", type=FILE, required=True, help="The folder for the results.")
@click.option(
    "--matcher",
    multiple=True,
    metavar="NAME_OR_FILE",
    help="Embed photos with this.  [default: sface]",
)
@click.option(
    "--provider",
    multiple=True,
    metavar="NAME",
    help="An onnxruntime execution provider, for a GPU.",
)
@click.option("--embeddings", metavar="FILE", help="Take these embeddings instead of photos.")
@click.option(
    "--scores",
    multiple=True,
    metavar="FILE",
    help="Take this score file; or give it twice: mated, non-mated.",
)
@click.option(
    "--score-column", multiple=True, metavar="NAME", help="The matcher to take from a score table."
)
@click.option("--distances", is_flag=True, help="Lower scores are more alike.")
@click.option(
    "--fmr",
    multiple=True,
    metavar="RATES",
    help="Target FMRs.  [default: 1e-3, and 1e-4 and 1e-5 if supported]",
)
@click.option("--threshold", multiple=True, metavar="SCORES", help="Fixed thresholds.")
@click.option("--pairs", metavar="FILE", help="Compare only these pairs.")
@click.option("--roles", metavar="COLUMN", help="Compare this column's probes with its references.")
@click.option("--transform", metavar="FILE", help="Also judge this transform.")
@click.option(
    "--bands", multiple=True, metavar="COLUMN=EDGES", help="Cut a numeric column, as in age=30,50."
)
@click.option(
    "--gate",
    type=click.Choice(["default", "icao", "none"], case_sensitive=False),
    help="The quality gate's profile.",
)
@click.option("--ofiq", metavar="FILE", help="Take quality from OFIQ's CSV.")
@click.option("--compliant", metavar="COLUMN", help="Take quality from this pass/fail column.")
@click.option("--exclusions", metavar="FILE", help="Apply these decisions from review.")
@click.option(
    "--folders", metavar="DIR", help="A folder for each subject; MANIFEST lists the subjects."
)
@click.option("--encoding", metavar="NAME", help="The text encoding of the tables.")
@click.option(
    "--gallery", multiple=True, metavar="[COHORT=]SIZE", help="Project FPIR onto this gallery."
)
@click.option("--alpha", type=float, help="The weight of FMR in the summaries.  [default: 1]")
@click.option("--beta", type=float, help="The exponent of FNMR in INEQ.  [default: 0]")
@click.option("--resamples", type=int, help="For tests and chance levels.  [default: 1000]")
@click.option("--seed", type=int, help="For resampling.  [default: 0]")
@click.option("--show-faces", is_flag=True, help="Also write candidate lists with photos.")
@click.option("--export", type=FILE, help="Write scores to this .parquet, or .csv for bob.")
@click.option(
    "--export-pairs",
    type=click.Choice(["all", "mated", "errors"]),
    default="all",
    show_default=True,
    help="Which pairs to export.",
)
@click.option(
    "--store", metavar="DIR_OR_URL", help="Keep embeddings and scores here.  [default: OUT/store]"
)
@options.scheduler
@options.server
def audit(
    server: str | None, scheduler: str | None, export: Path | None, export_pairs: str, **given: Any
) -> None:
    """Audit one dataset of photos, embeddings or scores."""
    from evenmatch_flows.server import for_a_run

    if export and export.exists():
        raise InputError(f"{export} exists. Export to a new file.")
    with for_a_run(server) as prefect:
        from evenmatch.catalog.ad_hoc import plan_from

        status = _run(plan_from(given), prefect, scheduler, export and (export, export_pairs))
    sys.exit(status)


def _run(plan: "Plan", prefect: "Server", *how: Any) -> int:
    from evenmatch_flows.endings import status_of
    from evenmatch_flows.pipeline import audit_study

    prefect.wait()
    return status_of(audit_study(plan, *how, return_state=True))
