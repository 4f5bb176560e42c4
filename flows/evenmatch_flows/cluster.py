"""Joining a Dask cluster that the user has named."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evenmatch.errors import InputError, RunError
from evenmatch.storage import files
from evenmatch.storage.store import Store
from evenmatch.workers import Workers

_CONNECT_SECONDS = 10


@contextmanager
def connected(scheduler: str | None, store: Store) -> Iterator[Any]:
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
