"""Running one function over many items on a Dask cluster, in order."""

import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from pleura.cache import code_version
from pleura.errors import PleuraError, UsageError
from pleura.extras import needing_extra

if TYPE_CHECKING:
    from distributed import Client, Future

LARGEST_BATCH = 8
BATCHES_A_THREAD = 3
CONNECT_SECONDS = 10
WITHOUT_WORKERS_SECONDS = 60
_POLL_SECONDS = 1

# A worker's last function, kept so that its networks are loaded once and not for each batch.
_loaded: dict[str, Callable[[Any], Any]] = {}
_loading = Lock()


def map_on_cluster(
    address: str, function: Callable[[Any], Any], items: Sequence[Any], shared: Path | None
) -> Generator[Any, None, None]:
    """Yield `function(item)` for each item, computed by the workers of the scheduler at `address`.

    `function` must be picklable. `shared` is a file that every worker must be able to see.
    """
    with closing(_connect(address)) as client:
        with warnings.catch_warnings():  # A model may be large, but is only sent once.
            warnings.filterwarnings("ignore", "Sending large graph")
            # It is submitted and not scattered, so that Dask can restore it if workers are lost.
            job = client.submit(bytes, pickle.dumps(function), pure=False)
        terms = (uuid.uuid4().hex, code_version("."), shared)
        queued: deque[Future[list[Any]]] = deque()
        start, threads, counted = 0, 0, 0.0
        try:
            while start < len(items) or queued:
                if time.monotonic() > counted + _POLL_SECONDS:
                    threads, counted = _threads(client, address), time.monotonic()
                size = max(1, min(LARGEST_BATCH, len(items) // (threads * BATCHES_A_THREAD)))
                while start < len(items) and len(queued) < threads * BATCHES_A_THREAD:
                    batch = pickle.dumps(items[start : start + size])
                    queued.append(client.submit(_run_batch, job, batch, *terms, pure=False))
                    start += size
                if _finishes_soon(queued[0]):
                    # A time limit here would restart a slow transfer again and again.
                    yield from queued.popleft().result()
        except (OSError, CancelledError) as error:
            raise PleuraError(
                f"The scheduler at {address} was lost. Run the command again to go on."
            ) from error


def _connect(address: str) -> "Client":
    with needing_extra("cluster", "--cluster"):
        from distributed import Client
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"--cluster is like tcp://HOST:8786, not {address!r}.") from error
    except OSError as error:
        raise PleuraError(f"No Dask scheduler answers at {address}.") from error


def _threads(client: "Client", address: str) -> int:
    """The cluster's thread count. This waits a while for workers that may be starting."""
    deadline = time.monotonic() + WITHOUT_WORKERS_SECONDS
    while not (threads := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise PleuraError(f"The scheduler at {address} has no workers. Start `dask worker`.")
        time.sleep(_POLL_SECONDS / 4)
    return threads


def _finishes_soon(batch: "Future[list[Any]]") -> bool:
    """Whether the batch ends within one poll. If it failed, this raises the reason."""
    from distributed import KilledWorker

    try:
        error = batch.exception(_POLL_SECONDS)
    except TimeoutError:
        return False
    match error:
        case None:
            return True
        case KilledWorker():
            reason = "The same scans ended several workers in turn. Give the workers more memory."
        case ModuleNotFoundError():
            reason = f"A worker lacks {error.name}. Install Pleura on each."
        case RuntimeError() if "deserialization of the task graph" in str(error):
            reason = "The scheduler could not read the work. Install the same Pleura there too."
        case OSError():
            reason = f"A worker failed: {error}"
        case _:
            raise error
    raise PleuraError(reason) from error


def _run_batch(job: bytes, batch: bytes, name: str, version: str, shared: Path | None) -> list[Any]:
    with _loading:
        if name not in _loaded:
            if version != code_version("."):
                raise PleuraError(
                    "A worker has another version of Pleura or of its libraries, so its results "
                    "could differ. Install the same on every machine, and restart the workers."
                )
            if shared and not shared.exists():
                raise PleuraError(
                    f"A worker cannot see {shared}. Mount the scans at one path on every machine."
                )
            _loaded.clear()
            _loaded[name] = pickle.loads(job)
            threadpool_limits(1)
        function = _loaded[name]
    return [function(item) for item in pickle.loads(batch)]
