"""What a run needs around its stages: its turn in the folder, its store, and its workers."""

import asyncio
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed, State

from evenmatch.catalog.plans import Plan
from evenmatch.errors import InputError, RunError
from evenmatch.runs.folder import RunFolder
from evenmatch.runs.forgetting import remember_run
from evenmatch.storage import files, photos
from evenmatch.storage.store import Store
from evenmatch.workers import Workers
from evenmatch_flows import terminal
from evenmatch_tasks.artifacts import ProgressArtifacts
from evenmatch_tasks.stage import StageFailed

_CONNECT_SECONDS = 10


@contextmanager
def prepared(plan: Plan, scheduler: str | None) -> Iterator[Workers]:
    folder, in_ui = RunFolder(plan.folder), ProgressArtifacts()
    with _tidied(plan), folder.locked(terminal.say_waiting), terminal.progress_bars() as bars:
        folder.refuse_foreign()
        remember_run(plan.folder, plan.store.root)
        plan.store.open()

        def progress(stage: str, done: int, total: int) -> None:
            bars(stage, done, total)
            in_ui(stage, done, total)

        with _taken_over(folder), _connected(scheduler, plan.store) as client:
            try:
                yield Workers(client=client, progress=progress)
            except StageFailed as failure:
                raise failure.error from None


@contextmanager
def _taken_over(folder: RunFolder) -> Iterator[None]:
    """A run that was killed outright still shows as running. Holding its lock proves it is not."""
    note = folder.private / "flow_run.json"
    if killed := files.read_json(note):
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            crashed: State[Any] = Crashed(message="It was stopped, and a later run took over.")
            client.set_flow_run_state(uuid.UUID(killed), crashed, force=True)
    files.write_json(note, flow_run.id)
    try:
        yield
    finally:
        note.unlink(missing_ok=True)


@contextmanager
def _tidied(plan: Plan) -> Iterator[None]:
    """Bad input leaves nothing in a folder that was new, except work on photos, which is slow."""
    folder, store = RunFolder(plan.folder), plan.store.root
    ours = [folder.private, *([] if files.is_url(store) else [Path(store)])]
    new = [path for path in ours if not path.exists()]
    new_parents = [path for path in (plan.folder, *plan.folder.parents) if not path.exists()]
    try:
        yield
    except InputError:
        is_shared = plan.folder != plan.output  # other runs may have begun to use the store
        if not files.listing(f"{store}/{photos.FOLDER}") and not folder.record:
            for path in new[: 1 if is_shared else None]:
                shutil.rmtree(path, ignore_errors=True)
            for path in new_parents:
                with suppress(OSError):
                    path.rmdir()
        raise


@contextmanager
def _connected(scheduler: str | None, store: Store) -> Iterator[Any]:
    """Yield a client whose workers are known to see the store; None without a scheduler."""
    if scheduler is None:
        yield None
        return
    from distributed import Client

    try:
        # A client would wait for ever on a port that accepts but is no scheduler's.
        asyncio.run(asyncio.wait_for(_shake_hands(scheduler), _CONNECT_SECONDS))
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler takes an address such as tcp://HOST:8786: {error}") from None
    except OSError:
        raise RunError(
            f"No Dask scheduler answered at {scheduler} in {_CONNECT_SECONDS} s."
        ) from None
    with client:
        token = f"{store.root}/token-{uuid.uuid4().hex}.json"
        files.write_json(token, True)
        try:
            Workers(client=client).run(files.read_json, [token], "")
            if not all(client.run(files.read_json, token).values()):
                raise RunError(
                    f"The Dask workers cannot see the store {store.root}. Put it on a shared "
                    "folder or a URL."
                )
        finally:
            files.remove(token)
        yield client


async def _shake_hands(scheduler: str) -> None:
    from distributed import Security
    from distributed.comm import connect

    await (await connect(scheduler, **Security().get_connection_args("client"))).close()
