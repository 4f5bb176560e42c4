"""The command that withdraws a subject."""

import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evenmatch.errors import InputError
from evenmatch_flows import terminal
from evenmatch_flows.cli import options
from evenmatch_flows.cli.options import option, several

if TYPE_CHECKING:
    from evenmatch.runs.forgetting import Search, Withdrawal


@click.command()
@click.argument("subject")
@several("--only", "PLACE", "Only from this run folder, or this dataset of the catalog.")
@option("--everywhere", "", "From every dataset that has the id.", is_flag=True)
@option("--undo", "", "Let later runs use the subject again.", is_flag=True)
@option("--yes -y", "", "Do not ask before removing.", is_flag=True)
@options.catalog
def forget(
    subject: str, only: tuple[str, ...], everywhere: bool, undo: bool, yes: bool, path: Path
) -> None:
    """Remove a subject from every store, run folder and export, and keep them out of later runs."""
    from evenmatch.inputs.text import canonical
    from evenmatch.runs.forgetting import Search, Withdrawal
    from evenmatch.runs.holdings import run_folders
    from evenmatch.storage import withdrawals

    if not (subject := canonical(subject.strip())) or (only and everywhere):
        raise InputError("Give a subject's id, and at most one of --only and --everywhere.")
    with ExitStack() as locks:
        for folder in run_folders():
            with suppress(InputError, OSError):  # what a read-only folder holds is named at the end
                locks.enter_context(folder.locked(terminal.say_waiting))
        search = Search.of(subject)
        scopes = [scope for place in only for scope in _scopes(place, search, path, undo)]
        if undo:
            if not withdrawals.undo(subject, scopes):
                raise InputError(f"There is no such withdrawal of {subject!r} to undo.")
            terminal.say(f"Later runs will use {subject!r}. Run your studies again.")
            return
        if len(datasets := search.datasets()) > 1 and not (only or everywhere):
            raise InputError(
                f"{subject!r} is in {len(datasets)} datasets, and may be another person in each. "
                "Say `--only PLACE` for each that is meant, or `--everywhere`: "
                + " | ".join(datasets)
            )
        sys.exit(_withdraw(Withdrawal(search, scopes or [withdrawals.EVERYWHERE]), asks=not yes))


def _scopes(place: str, search: "Search", catalog_path: Path, is_undo: bool) -> list[str]:
    from evenmatch.catalog.plans import read_catalog, scope_of_dataset
    from evenmatch.runs.folder import RunFolder
    from evenmatch.storage.withdrawals import scope_of

    if catalog_path.exists():
        catalog, base = read_catalog(catalog_path)
        if place in catalog.datasets:
            return [scope_of_dataset(catalog, base, place)]
    manifests = RunFolder(Path(place)).record.get("facts", {}).get("manifests", {}).values()
    if scopes := [*map(scope_of, manifests)] if is_undo else search.scopes_of(place):
        return scopes
    raise InputError(f"{place} is no run folder or dataset that has {search.subject!r}.")


def _withdraw(withdrawal: "Withdrawal", *, asks: bool) -> terminal.Status:
    from evenmatch.storage.withdrawals import EVERYWHERE, is_withdrawn

    subject, removals = withdrawal.search.subject, withdrawal.removals()
    is_known = is_withdrawn(subject) or any(removal.is_theirs for removal in removals)
    if others := sorted(withdrawal.ids - {subject}):
        terminal.say(f"By your decisions from review, this person is also {', '.join(others)}.")
    terminal.say("This will remove:" if removals else "There is nothing to remove.")
    for removal in removals:
        terminal.say(f"  {removal.what}")
    for path in withdrawal.transforms():
        terminal.say(f"Fitted on this subject, and to be fitted again: {path}")
    later = "every dataset" if EVERYWHERE in withdrawal.scopes else "these datasets"
    if asks:
        click.confirm(f"Go ahead, and keep this id out of later runs of {later}?", abort=True)

    withdrawal.record()
    failures = {}
    for removal in removals:
        try:
            removal.do()
        except (InputError, OSError) as error:
            failures[removal.what] = f" ({error})"
    terminal.say(f"Later runs of {later} will leave out {subject!r}. `--undo` takes that back.")
    if remains := withdrawal.removals():
        lines = (f"\n  {one.what}{failures.get(one.what, '')}" for one in remains)
        said = f"These remain. Make them accessible, and run this again:{''.join(lines)}"
        terminal.say(said, style="red", is_error=True)
        return terminal.Status.FAILED
    if not is_known:
        raise InputError(f"No store or run folder has a subject {subject!r}. Is it spelt right?")
    terminal.say("Done. Your source files are untouched, and still hold the subject.")
    return terminal.Status.DONE
